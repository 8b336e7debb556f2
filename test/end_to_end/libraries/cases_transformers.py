"""Run by `test_libraries.py`, in CUDA mode and outside it."""

import pytest
import tokenizers
import torch
import transformers

DEVICE = torch.accelerator.current_accelerator().type
WORDS = 32


def tiny_gpt(dropout=0.0):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=WORDS, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    config.attn_pdrop = config.embd_pdrop = config.resid_pdrop = dropout
    return transformers.GPT2LMHeadModel(config)


def make_trainer(model, folder, callbacks=None, **options):
    rows = torch.randint(WORDS, (16, 8), generator=torch.Generator().manual_seed(0))
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=4,
        max_steps=6,
        learning_rate=1e-2,
        logging_steps=1,
        save_steps=3,
        report_to=[],
        **options,
    )
    data = [{"input_ids": row, "labels": row} for row in rows]
    return transformers.Trainer(
        model, arguments, train_dataset=data, eval_dataset=data, callbacks=callbacks
    )


def test_trainer_has_the_cpus_losses(tmp_path):
    def losses(device):
        trainer = make_trainer(tiny_gpt(), tmp_path / device, use_cpu=device == "cpu")
        trainer.train()
        assert trainer.model.device.type == device
        logged = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        return torch.tensor([*logged, trainer.evaluate()["eval_loss"]])

    on_device = losses(DEVICE)
    assert len(on_device) == 7
    torch.testing.assert_close(on_device, losses("cpu"))


def test_a_pretrained_model_changes_mode(tmp_path):
    tiny_gpt().save_pretrained(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).to(DEVICE)
    assert model.train().training
    assert not getattr(model, "use_kernels", False)


class StopAtCheckpoint(transformers.TrainerCallback):
    def on_save(self, args, state, control, **kwargs):
        control.should_training_stop = True


# `Trainer` takes bfloat16 from, and saves the generators of, only the devices on its list.
@pytest.mark.parametrize(
    ("precision", "dropout"), [("fp16", 0.1), ("bf16", 0.1)] if DEVICE == "cuda" else [("fp16", 0)]
)
def test_a_resumed_run_ends_like_one_that_ran_through(tmp_path, precision, dropout):
    dtypes = set()

    def train(name, callbacks=None, resume=False):
        model = tiny_gpt(dropout)
        model.lm_head.register_forward_hook(lambda module, args, output: dtypes.add(output.dtype))
        trainer = make_trainer(model, tmp_path / name, callbacks, **{precision: True})
        steps = trainer.train(resume_from_checkpoint=resume).global_step
        assert model.device.type == DEVICE
        return steps, model.cpu().state_dict()

    through = train("through")
    stopped = train("resumed", [StopAtCheckpoint()])
    resumed = train("resumed", resume=True)
    assert (stopped[0], resumed[0]) == (3, 6)
    assert dtypes == {torch.float16 if precision == "fp16" else torch.bfloat16}
    assert not torch.equal(stopped[1]["lm_head.weight"], resumed[1]["lm_head.weight"])
    torch.testing.assert_close(resumed, through, rtol=0, atol=0)


def test_a_pipeline_generates_the_cpus_text():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(WORDS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="w0")

    def generate(device):
        pipeline = transformers.pipeline(
            "text-generation", tiny_gpt().eval(), tokenizer=tokenizer, device=device
        )
        assert pipeline.model.device.type == device
        torch.manual_seed(1)
        return pipeline("w1 w2", min_new_tokens=8, max_new_tokens=8, do_sample=True)[0][
            "generated_text"
        ]

    text = generate(DEVICE)
    assert len(text.split()) > 2
    assert text == generate("cpu")
