import sys
import time

import nvflare.client as flare

flare.init()
while flare.is_running():
    model = flare.receive()
    if flare.get_site_name() == "site-1":
        with open(sys.argv[1], "a") as stamps:
            stamps.write(f"{time.time()}\n")
    flare.send(flare.FLModel(params={name: values + 1 for name, values in model.params.items()}))
