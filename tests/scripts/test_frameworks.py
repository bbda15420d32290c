"""The ways in that people have, each against its real library."""

import csv
import json
import subprocess
import textwrap

import pytest
from examples import JOBS, Example
from scripted import FRAMEWORKS, HOLD, SITE, in_frameworks, loop, model_after_troubles, script

FROM_SITE = {"from_site": "site-1"}

LIGHTNING = f"""
import pytorch_lightning as pl, torch
from torch.utils.data import DataLoader, TensorDataset
import muster.client.lightning as flare
{HOLD}
class Module(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 1))
    def training_step(self, batch):
        if self.global_step % 4 == 2: hold()
        return torch.nn.functional.mse_loss(self.layers(batch[0]), batch[1])
    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch))
        self.log("val_steps", float(flare.is_train()))
    def test_step(self, batch):
        self.log("test_mean", batch[1].mean())
    def on_train_end(self):
        state = self.trainer.optimizers[0].state_dict()
        print("trained", self.current_epoch, int(state["state"][0]["step"]), round(state["param_groups"][0]["lr"], 6))
    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=0.1)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]

torch.manual_seed(0)
x = torch.randn(32, 4)
rows = DataLoader(TensorDataset(x, x.sum(1, keepdim=True)), 8, shuffle=True)
module, trainer = Module(), pl.Trainer(max_epochs=1, enable_progress_bar=False, enable_model_summary=False)
flare.patch(trainer)
while flare.is_running():
    trainer.validate(module, rows, verbose=False)
    trainer.fit(module, rows, rows)
    trainer.test(dataloaders=DataLoader(TensorDataset(x, x * 0 + 7)), ckpt_path="best", verbose=False)
"""


def test_a_lightning_job_has_the_same_bytes_after_a_pause_and_three_kills(run, program, tmp_path):
    controller = {"rounds": 5, "evaluate": {"val": {}, "test": {}}}
    summary, model = run(LIGHTNING, sites=1, site=FRAMEWORKS, model=FROM_SITE, controller=controller)
    assert model, summary["output"]
    assert "trained 5 20 0.003125" in summary["output"] and summary["warnings"] == []
    assert summary["metrics"]["test"] == {"mean": 7} and summary["metrics"]["val"]["steps"] == 0
    assert summary["metrics"]["val"]["loss"] < 0.5 and "val_loss" in summary["metrics"]["train"]
    troubled = model_after_troubles(program, tmp_path / "real", tmp_path / "job", {"site-1": {**SITE, **FRAMEWORKS}})
    assert troubled == (tmp_path / "out/model.safetensors").read_bytes()


def test_lightning_on_two_ranks_scores_the_rows_of_both(run):
    text = LIGHTNING.replace("float(flare.is_train())", "float(self.global_rank)").replace(": hold()", ": pass")
    options = {"model": FROM_SITE, "executor": {"processes": 2}, "controller": {"rounds": 1, "evaluate": {"val": {}}}}
    summary, model = run(text.replace("max_epochs=1", "max_epochs=1, devices=2"), sites=1, site=FRAMEWORKS, **options)
    assert model, summary["output"]
    assert summary["metrics"]["val"]["steps"] == 0.5
    assert "give the Trainer devices=2" in run(text, sites=1, site=FRAMEWORKS, **options)[0]["reason"]


TINY = "vocab_size=16, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0"
TRANSFORMERS = f"""
import transformers
import muster.client.hf as flare
{HOLD}
class Watch(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, optimizer, **_):
        if state.global_step == 2: hold()
        print("stepped", int(optimizer.state_dict()["state"][0]["step"]), round(optimizer.param_groups[0]["lr"], 6))

rows = [{{key: [(row + place) % 16 for place in range(8)] for key in ("input_ids", "labels")}} for row in range(16)]
options = transformers.TrainingArguments(num_train_epochs=1, per_device_train_batch_size=4, learning_rate=0.02,
                                         save_strategy="no", disable_tqdm=True, use_cpu=True, logging_steps=2)
model = transformers.GPT2LMHeadModel(transformers.GPT2Config({TINY}))
trainer = transformers.Trainer(model, options, train_dataset=rows, eval_dataset=rows[:6], callbacks=[Watch()])
flare.patch(trainer, stream_metrics=True)
while flare.is_running():
    trainer.evaluate()
    trainer.train()
"""


def test_a_transformers_job_starts_from_shards_survives_troubles_and_loads_again(run, program, tmp_path):
    make = f"transformers.GPT2LMHeadModel(transformers.GPT2Config({TINY}))"
    in_frameworks(
        f"import sys, transformers; {make}.save_pretrained(sys.argv[1], max_shard_size=5000)", tmp_path / "job/base"
    )
    assert len(list(tmp_path.glob("job/base/*.safetensors"))) > 1
    controller = {"rounds": 5, "evaluate": {"val": {}}}
    summary, model = run(TRANSFORMERS, sites=1, site=FRAMEWORKS, model={"file": "base"}, controller=controller)
    assert model, summary["output"]
    assert "stepped 10 0.01\n" in summary["output"] and "stepped 20 0.0\n" in summary["output"]
    assert summary["warnings"] == [] and "step 20: loss" in (tmp_path / "out/logs/sites/site-1.log").read_text()
    loss = in_frameworks(
        """
        import sys, torch, transformers
        rows = (torch.arange(6)[:, None] + torch.arange(8)) % 16
        print(transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])(rows, labels=rows).loss.item())
        """,
        tmp_path / "out",
    )
    # The Trainer divides by all labels, though a row's first is not predicted.
    assert summary["metrics"]["val"] == {"loss": pytest.approx(float(loss) * 7 / 8, rel=1e-4)} and float(loss) < 2
    troubled = model_after_troubles(program, tmp_path / "real", tmp_path / "job", {"site-1": {**SITE, **FRAMEWORKS}})
    assert troubled == (tmp_path / "out/model.safetensors").read_bytes()


def test_a_client_app_gets_messages_its_configs_and_its_state(run, tmp_path):
    (tmp_path / "job/scripts").mkdir(parents=True)
    (tmp_path / "job/scripts/pyproject.toml").write_text("[tool.flwr.app.config]\nscale = 10")
    text = """
import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from muster.client import flower
app = ClientApp()

@app.train()
def train(message, context):
    seen = context.state.setdefault("seen", ConfigRecord({"rounds": 0}))
    seen["rounds"] += 1
    step = message.content["config"]["lr"] * context.run_config["scale"] * seen["rounds"]
    arrays = [one + step * context.node_config["partition-id"] for one in message.content["arrays"].to_numpy_ndarrays()]
    weight = MetricRecord({"num-examples": 1 + 2 * context.node_config["partition-id"]})
    return Message(RecordDict({"arrays": ArrayRecord(arrays), "metrics": weight}), reply_to=message)

@app.evaluate()
def evaluate(message, context):
    return Message(RecordDict({"metrics": MetricRecord({"eval_loss": 2.0, "recall": [0.5, 1.0]})}), reply_to=message)

flower.run(app, config=lambda number: {"lr": number / 10}, initial=[np.full(place + 1, 1.0 * place) for place in range(12)])
"""  # noqa: E501
    summary, model = run(text, site=FRAMEWORKS, model=FROM_SITE, controller={"evaluate": {"val": {}}})
    assert model, summary["output"]
    assert model["11"].tolist() == [11 + 0.75 * (1 + 2 * 2)] * 12
    assert summary["metrics"]["val"] == {"loss": 2, "recall/0": 0.5, "recall/1": 1}


def test_flowers_own_secure_aggregation_is_refused_with_what_to_use(run):
    text = """
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from muster.client import flower
flower.run(ClientApp(mods=[secaggplus_mod]))
"""
    assert "take out the mod, and use secure_aggregation" in run(text, sites=1, site=FRAMEWORKS)[0]["reason"]


def test_keras_on_jax_sends_its_layers_lists(run):
    before = """
        import keras, numpy as np
        layers = [keras.Input((2,)), keras.layers.BatchNormalization(momentum=0.0), keras.layers.Dropout(0.1), keras.layers.Dense(1)]
        network, x = keras.Sequential(layers), np.float32([[1, 2], [3, 6]])
        network.compile("sgd", "mse")
    """  # noqa: E501
    body = """
        for name, weights in task.params.items():
            network.get_layer(name).set_weights(weights)
        if flare.is_train(): network.fit(x, x[:, :1], verbose=0)
        flare.send(flare.FLModel(params={layer.name: layer.get_weights() for layer in network.layers}))
    """
    executor = {"env": {"KERAS_BACKEND": "jax"}, "params": "numpy"}
    controller = {"server_optimizer": {"type": "adam"}}
    summary, model = run(
        loop(body, before), sites=1, site=FRAMEWORKS, model=FROM_SITE, executor=executor, controller=controller
    )
    assert model, summary["output"]
    assert model["batch_normalization#3"].tolist() == [1, 4] and model["dense#0"].shape == (2, 1)


def test_jax_sends_a_tree_with_bf16(run):
    body = """
        tree = task.params or {"params": {"dense": {"kernel": jnp.ones(2, jnp.bfloat16)}}, "key": jax.random.PRNGKey(7)}
        tree["params"] = jax.tree.map(lambda one: jnp.asarray(one, jnp.bfloat16) * 2, tree["params"])
        flare.send(flare.FLModel(params=tree))
    """
    summary, model = run(loop(body, "import jax, jax.numpy as jnp"), sites=1, site=FRAMEWORKS, model=FROM_SITE)
    assert model, summary["output"]
    assert model["params#dense#kernel"].tolist() == [8, 8] and model["key"].tolist() == [0, 7]


def test_nvflares_decorators_and_writers_work(run, tmp_path):
    text = script("""
        from muster.client.tracking import MLflowWriter, WandBWriter

        @flare.evaluate
        def score(input_model=None, offset=0):
            return input_model.params["t0"][0] + offset

        @flare.train
        def train(input_model=None, step=0):
            MLflowWriter().log_params({"step": step})
            MLflowWriter().log_metric("flow", 0.5, input_model.current_round)
            WandBWriter().log({"wand": 0.25})
            return flare.FLModel(params={"t0": input_model.params["t0"] + step})

        while flare.is_running():
            score(flare.receive(), offset=10)
            train(step=2)
    """)
    summary, model = run(text, sites=1, controller={"evaluate": {"val": {}}})
    assert model["t0"][0] == 4 and summary["metrics"] == {"train": {"score": 12}, "val": {"score": 14}}
    points = (tmp_path / "out/logs/sites/site-1.log").read_text()
    assert "step 1: flow = 0.5" in points and "step 1: wand = 0.25" in points


@pytest.mark.parametrize("name", ["lightning", "flower-client"])
def test_the_example_learns(muster, example_sources, tmp_path, name):
    example = Example(muster, name, example_sources, tmp_path, rounds=4)
    ran, summary = example.simulate(tmp_path / "out", "--python", FRAMEWORKS["python"])
    assert ran.returncode == 0, ran.stderr
    assert summary["metrics"]["test"]["accuracy"] > 0.55 and summary["warnings"] == []


def test_lora_lowers_the_loss_at_every_site_and_sends_only_an_adapter_that_peft_loads(muster, tmp_path):
    fetch = "import transformers; transformers.pipeline('text-generation', 'distilbert/distilgpt2')"
    if (fetched := subprocess.run([FRAMEWORKS["python"], "-c", fetch], capture_output=True, text=True)).returncode:
        pytest.skip("distilgpt2 cannot be downloaded here: " + fetched.stderr.strip().split("\n")[-1])
    subprocess.run([FRAMEWORKS["python"], JOBS / "data/make_topics.py", tmp_path / "sites"], check=True)
    out, shorter = tmp_path / "out", ["--set=server.controllers.0.rounds=2", "--set=site.executors.0.args=[--steps, 4]"]
    muster(
        "simulate",
        JOBS / "lora",
        "--sites",
        tmp_path / "sites",
        "--python",
        FRAMEWORKS["python"],
        "--out",
        out,
        *shorter,
    )
    check = """
        import json, sys, peft, torch, transformers
        sys.path.append(sys.argv[1])
        from tune import blocks
        name = "distilbert/distilgpt2"
        base, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
        size = sum(one.nbytes for one in base.parameters())
        rows = [torch.tensor([one["labels"] for one in blocks(f"{sys.argv[2]}/site-{n}/val.txt", tokenizer)]) for n in "123"]
        with torch.no_grad():
            before = [base(one, labels=one).loss.item() for one in rows]
            tuned = peft.PeftModel.from_pretrained(base, sys.argv[3])
            print(json.dumps([size, before, [tuned(one, labels=one).loss.item() for one in rows]]))
    """  # noqa: E501
    package = f"import sys; sys.dont_write_bytecode = True; sys.path.append('{JOBS.parent}/python')\n"
    printed = in_frameworks(package + textwrap.dedent(check), JOBS / "lora/scripts", tmp_path / "sites", out)
    size, before, after = json.loads(printed)
    assert all(tuned < plain for tuned, plain in zip(after, before, strict=True)), (before, after)
    with open(out / "history/val.csv") as history:
        assert [float(row["loss"]) * 64 / 63 for row in csv.DictReader(history)][-3:] == pytest.approx(after, rel=1e-3)
    last = json.loads((out / "rounds.jsonl").read_text().splitlines()[-1])
    assert (last["bytes"]["up"] + last["bytes"]["down"]) / 3 < size / 100
