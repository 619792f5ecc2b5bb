"""What every engine says of the faults that they share."""

NOT_FINITE = (
    "the model's output is not finite. Some models overflow in float16: set dtype to bfloat16 or float32. "
    "Otherwise its weights are damaged."
)
GATED = "this model is gated. Accept its terms at https://huggingface.co/{model}, then run `hf auth login`."
OWN_CODE = "this model runs code from its own repository. If you trust it, set trust_remote_code: true for it."
