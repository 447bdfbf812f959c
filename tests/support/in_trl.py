"""A real `EntropyGRPOTrainer` on the CPU, and its rollouts replayed through `rft train`'s own update."""

from types import SimpleNamespace

import datasets
import torch
import transformers
import trl
from parts import trainer_of

from rft.data import load_problems
from rft.integrations.trl import EntropyGRPOTrainer
from rft.policy import Response
from rft.reward.verdict import Verdict
from rft.rollout.collector import Group

PROMPTS, SAMPLES, LR, TEMPERATURE = 4, 4, 3e-3, 0.7
# With many ids that end a response, lengths differ.
EOS = list(range(0, 64, 8))


def odd_share(completion_ids, **_):
    return [float(sum(token % 2 for token in ids) > len(ids) / 2) for ids in completion_ids]


def trl_trainer(model, out, method, reward=odd_share, data="countdown_dev", eos=EOS, peft_config=None, **changes):
    arguments = {
        "output_dir": str(out),
        "max_steps": 2,
        "num_generations": SAMPLES,
        "per_device_train_batch_size": PROMPTS * SAMPLES,
        "max_completion_length": 8,
        "temperature": TEMPERATURE,
        "learning_rate": LR,
        "lr_scheduler_type": "constant",
        "use_cpu": True,
        "bf16": False,
        "gradient_checkpointing": False,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    rows = [{"prompt": problem.prompt, "answer": problem.answer} for problem in load_problems(data).problems]
    policy = transformers.AutoModelForCausalLM.from_pretrained(model)
    policy.generation_config.eos_token_id = eos
    return EntropyGRPOTrainer(
        policy,
        reward,
        trl.GRPOConfig(**arguments | changes),
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=transformers.AutoTokenizer.from_pretrained(model, padding_side="left"),
        peft_config=peft_config,
        method=method,
    )


def flat(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad])


def recorded_training(trainer):
    """Trains, and returns each rollout's responses, each update's clipped gradient, and the logs."""
    seen, generate = SimpleNamespace(rollouts=[], gradients=[]), trainer._generate

    def recording(prompts):
        prompt_ids, completion_ids, *_ = result = generate(prompts)
        mine = [
            Response(*pair, truncated=pair[1][-1] not in EOS) for pair in zip(prompt_ids, completion_ids, strict=True)
        ]
        seen.rollouts.append(trl.trainer.grpo_trainer.gather_object(mine))
        return result

    class Reader(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, *_, model, **__):
            seen.gradients.append(flat(model))

    trainer._generate = recording
    trainer.add_callback(Reader())
    trainer.train()
    seen.logs = trainer.state.log_history[:-1]
    return seen


def trained_on_a_rank(model, out, method, changes, _):
    return recorded_training(trl_trainer(model, out, method, **changes))


def replayed(model, rollouts, method, *overrides):
    """The same record from our trainer, given these rollouts in place of its own."""
    settings = {"steps": len(rollouts), "method": method, "optim.lr": LR, "rollout.temperature": TEMPERATURE}
    trainer, gradients, waiting = trainer_of(model, settings, *overrides), [], list(rollouts)

    def verdict(response):
        return Verdict(*odd_share([response.tokens]), "wrong", None)

    def collect_informative(*_):
        responses = waiting.pop(0)
        groups = [responses[start : start + SAMPLES] for start in range(0, len(responses), SAMPLES)]
        graded = [Group(None, group, [], [verdict(response) for response in group]) for group in groups]
        return graded, graded

    trainer.collector = SimpleNamespace(collect_informative=collect_informative)
    trainer.optimizer.adamw.register_step_pre_hook(lambda *_: gradients.append(flat(trainer.policy)))
    logs = [trainer.step(step + 1).metrics for step in range(len(rollouts))]
    return SimpleNamespace(gradients=gradients, logs=logs)
