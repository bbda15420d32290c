"""NVFlare 2.9 has turned its option result_pull_interval into a constant, which this sets all the same."""

from nvflare.app_common.executors.client_api import in_process_backend
from nvflare.app_common.executors.client_api_executor import ClientAPIExecutor


class Executor(ClientAPIExecutor):
    def __init__(self, result_pull_interval, **options):
        super().__init__(**options)
        in_process_backend._RESULT_POLL_INTERVAL = result_pull_interval
