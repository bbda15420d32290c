import muster.client as flare

flare.init()
while flare.is_running():
    params = {name: values + 1 for name, values in flare.receive().params.items()}
    flare.send(flare.FLModel(params=params, meta={"NUM_STEPS_CURRENT_ROUND": 20}))
