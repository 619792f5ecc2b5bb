import torch
from tiny_models import save_tiny_model, tiny_model, tiny_tokenizer

from datedrift_core import run_sweep


def test_ties_in_bfloat16_are_counted_and_a_float32_head_separates_them(study, tmp_path):
    # The letters' logits differ by less than a step of bfloat16, and mostly in favour of a later letter.
    model = tiny_model().to(torch.bfloat16)
    letters = [tiny_tokenizer().encode(f" {letter}")[0] for letter in "ABCD"]
    weights = model.lm_head.weight.data
    weights[letters] = 4 * weights[letters[0]]
    weights[letters, 0] = torch.tensor([0, 1e-4, -1e-4, 2e-4], dtype=torch.bfloat16)
    weights[[tiny_tokenizer().encode(letter)[0] for letter in "ABCD"]] = weights[letters]
    model.save_pretrained(folder := save_tiny_model(tmp_path / "model"))
    half = {"id": str(folder), "dtype": "bfloat16"}
    models = [{**half, "name": "half"}, {**half, "name": "exact", "head_dtype": "float32"}]
    run = run_sweep({**study, "models": models}, tmp_path / "run")
    tied = run.cells[run.cells["margin"] == 0]
    assert set(tied["model"]) == {"half"}
    assert tied["prediction"].mode().item() == "A"
    assert "A" not in set(run.cells.loc[run.cells["model"] == "exact", "prediction"])
    (note,) = [note for note in run.notes if "tie exactly" in note]
    assert f"in {len(tied)} of 24 measured cells of half." in note
