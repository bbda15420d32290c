"""Holds a completed job to the values that its features' definitions give, and to signs that each one was on."""

import csv
import json

import numpy as np
import pytest
from features import BUFFER, DP_SGD, EARLIER_ROUNDS, EDGE_ROUNDS, NOISE, Job
from safetensors.numpy import load_file
from site_rows import BEHIND_THE_EDGE, COLUMNS, ROWS, SITES, write_dataset

# How far one round may move a value from its definition, through quantizing and noise.
ERROR_PER_ROUND = 0.002
STRATEGY_ADDS = 0.05


def update_of(site, on):
    """A site's change to the model in one round of the job, and its weight. Neither depends on the model.

    The script adds the mean direction of its rows. So does DP-SGD, since it clips each row's gradient to a length of 1.
    """
    inputs = np.column_stack([ROWS[site][0], np.ones(len(ROWS[site][0]))])
    update, weight = np.ones(inputs.shape[1]), 1
    if on & {"site script", "dp-sgd"}:
        update, weight = (inputs / np.linalg.norm(inputs, axis=1, keepdims=True)).mean(axis=0), len(inputs)
    if "noise" in on:
        update *= min(1, NOISE["clip"] / np.linalg.norm(update))
    return update * trainings_per_round(site, on), weight


def trainings_per_round(site, on):
    return EDGE_ROUNDS if "edge rounds" in on and site in BEHIND_THE_EDGE else 1


def step_of(controller, on, staleness):
    """What a round adds to the model. `staleness` has that of each site whose update it takes."""
    updates, weights = zip(*(update_of(site, on) for site in staleness), strict=True)
    updates = [update / np.sqrt(1 + age) for update, age in zip(updates, staleness.values(), strict=True)]
    if "robust rule" in on:
        step = np.sort(updates, axis=0)[len(updates) // 2]
    else:
        step = np.average(updates, axis=0, weights=weights)
    return step + (STRATEGY_ADDS if controller == "strategy" else 0)


def counted(line):
    """The sites whose results a line of rounds.jsonl has taken."""
    sites = {name: site for name, site in line["sites"].items() if site["status"] == "ok"}
    # The first round of fedbuff also lists the sites that have only sent their table's statistics.
    return {name: site for name, site in sites.items() if "staleness" in site} or sites


class Outcome:
    def __init__(self, federation, job, name):
        self.federation, self.job, self.name = federation, job, name
        self.folder = federation.result(name)
        self.rounds = [json.loads(line) for line in (self.folder / "rounds.jsonl").read_text().splitlines()]
        self.last_rounds = self.rounds[job.earlier_rounds :]

    def check(self):
        committed = self.federation.status(self.name)["round"]
        assert [(line["sequence"], line["result"]) for line in self.rounds] == [(n + 1, "ok") for n in range(committed)]
        # Under masks, a round goes on without a site that is lost.
        if self.job.last != "fedbuff" and "masks" not in self.job.on:
            assert all(sorted(counted(line)) == SITES for line in self.rounds)
        if self.job.trains:
            self.check_model()
        for feature in sorted({*self.job.after, *self.job.on}):
            getattr(self, "check_" + feature.replace(" ", "_").replace("-", "_"))()

    def rounds_of(self, controller):
        return [line for line in self.rounds if self.job.controllers[line["controller"]] == controller]

    def training_rounds(self):
        return [line for name in ["strategy", "fedbuff", "fedavg"] for line in self.rounds_of(name)]

    def trainings(self, site):
        """How many of a site's trainings the model has in it."""
        return trainings_per_round(site, self.job.on) * sum(site in counted(line) for line in self.training_rounds())

    def model_by_definition(self, on):
        total = np.zeros(len(COLUMNS) + 1)
        for line in self.training_rounds():
            staleness = {name: site.get("staleness", 0) for name, site in counted(line).items()}
            total += step_of(self.job.controllers[line["controller"]], on, staleness)
        return total

    def distance_per_round(self, on):
        """How far the job's model lies from that of a job with those features."""
        tensors = load_file(self.folder / "model.safetensors")
        model = np.append(tensors["0.weight"], tensors["0.bias"])
        return np.abs(model - self.model_by_definition(on)).max() / len(self.training_rounds())

    def check_model(self):
        assert self.distance_per_round(self.job.on) < ERROR_PER_ROUND

    def check_that_the_model_shows(self, feature):
        assert self.distance_per_round(self.job.on - {feature}) > 5 * ERROR_PER_ROUND

    def check_analysis(self):
        inputs, labels = (np.concatenate(part) for part in zip(*ROWS.values(), strict=True))
        pooled = np.linalg.lstsq(np.column_stack([np.ones(len(labels)), inputs[:, :2]]), labels)[0]
        terms = csv.DictReader((self.folder / "analyses/glm/coefficients.csv").read_text().splitlines())
        assert [float(term["estimate"]) for term in terms] == pytest.approx(pooled, rel=1e-8)

    def check_boosting(self):
        """The trees are those of a simulation that has no other feature on, and that nothing disturbs."""
        calm = self.folder.with_name(f"calm-{self.name}")
        for site in SITES:
            datasets = write_dataset(site, calm / "sites" / site)
            (calm / "sites" / site / "site.yml").write_text(json.dumps({"datasets": datasets}))
        job = Job({"boosting"}).write(calm / "job", rounds=len(self.last_rounds))
        unmasked = "server.controllers.0.secure_aggregation=false"
        self.federation.muster("simulate", job, "--set", unmasked, "--sites", calm / "sites", "--out", calm / "out")
        assert (self.folder / "model.json").read_text() == (calm / "out/model.json").read_text()

    def check_strategy(self):
        counts = [line["metrics"]["strategy"]["rounds"] for line in self.rounds_of("strategy")]
        rounds = len(self.last_rounds) if self.job.last == "strategy" else EARLIER_ROUNDS
        assert counts == list(range(1, rounds + 1))

    def check_fedbuff(self):
        for line in self.last_rounds:
            assert len(counted(line)) == BUFFER
            assert all(site["staleness"] == line["round"] - site["began_in"] for site in counted(line).values())

    def check_site_script(self):
        """The script's saved state has moved once for each training that counts, and for no other."""
        for site in SITES:
            answers = [counted(line)[site] for line in self.training_rounds() if site in counted(line)]
            if trainings_per_round(site, self.job.on) > 1:
                answers = [line["sites"][site] for line in self.edge_rounds()]
            counts = [answer["metrics"]["train"]["updates"] for answer in answers]
            assert counts == list(range(1, self.trainings(site) + 1)), site

    def releases(self, site):
        """How many noised results the site's ledger has. Those that a crash or the pause has wasted count too."""
        releases = self.federation.charged(site, self.name)["releases"]
        reported = json.loads((self.folder / "privacy.json").read_text())["sites"][site]["releases"]
        assert self.trainings(site) <= reported <= releases
        # Under masks, the digest is that of fresh keys, and so differs when the same update is sent again.
        sent = {line["sha256"] for line in self.federation.sent(site, self.name) if line["task"] == "train"}
        assert "masks" in self.job.on or len(sent) <= releases
        return releases

    def sites_that_trained(self):
        return [site for site in SITES if self.trainings(site)]

    def check_dp_sgd(self):
        for site in self.sites_that_trained():
            steps = {"rate": 1, "multiplier": DP_SGD["noise_multiplier"], "steps": self.releases(site)}
            assert self.federation.charged(site, self.name)["records"] == [steps]

    def check_noise(self):
        self.check_that_the_model_shows("noise")
        for site in self.sites_that_trained():
            mu_squared = self.releases(site) / NOISE["noise_multiplier"] ** 2
            assert self.federation.charged(site, self.name)["mu_squared"] == pytest.approx(mu_squared)

    def check_masks(self):
        task = {"analysis": "analysis.sums", "boosting": "boost.histograms"}.get(self.job.last, "train")
        for site in SITES:
            marks = [line.get("masked") for line in self.federation.sent(site, self.name) if line["task"] == task]
            assert marks and all(marks)

    def check_compression(self):
        """The sums of an analysis or of boosting are no tensors of a model, so they travel as they are."""
        if self.job.last in ("analysis", "boosting"):
            assert all(line["bytes"]["saved"]["up"] == 0 for line in self.last_rounds)
            return
        for way in ["down", "up"] if self.job.rounds_results else ["down"]:
            assert sum(line["bytes"]["saved"][way] for line in self.last_rounds) > 0, way

    def check_robust_rule(self):
        self.check_that_the_model_shows("robust rule")

    def edge_rounds(self):
        return [json.loads(line) for line in (self.folder / "edges/edge/rounds.jsonl").read_text().splitlines()]

    def check_edge_rounds(self):
        self.check_that_the_model_shows("edge rounds")
        assert [sorted(counted(line)) for line in self.edge_rounds()] == (
            [BEHIND_THE_EDGE] * EDGE_ROUNDS * len(self.last_rounds)
        )
