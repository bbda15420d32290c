# Tunes distilgpt2 with LoRA. Each site loads the model by name, and only the adapter travels. The result folder loads
# with PeftModel.from_pretrained. example-data/make_topics.py writes three sites, each with text on one topic.
name: lora
seed: 1
sites: {min: 3}
model: {from_site: site-1, config: adapter}
server:
  controllers:
    - type: fedavg
      rounds: 4
      evaluate: {val: {}}
site:
  executors:
    - tasks: [train, evaluate]
      type: python
      script: scripts/tune.py
      args: [--steps, 10]
      dataset: text
      requires: ["transformers>=5", peft, accelerate]
