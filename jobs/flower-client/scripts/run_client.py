"""Takes the place of Flower's SuperNode. `config` is what a strategy would send."""

from client_app import app
from muster.client import flower

flower.run(app, config={"lr": 0.1})
