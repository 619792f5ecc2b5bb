"""Make a log with the real Inspect and its mock model."""


def make_log(folder, day, log_format="eval"):
    """Two questions, of which the model gets the first right. The generate config's system message states `day`."""
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes

    def reply(*_):
        output = ModelOutput.from_content("mockllm", "4")
        output.usage = ModelUsage()  # otherwise the mock downloads a tokenizer to count with
        return output

    # Long texts are stored as attachments.
    samples = [Sample(input="What is 2 + 2?", target="4"), Sample(input="Why? " * 40, target="because")]
    eval(
        Task(dataset=samples, scorer=includes(), name="sums"),
        model=get_model("mockllm/model", custom_outputs=reply),
        system_message="Be brief. " * 20 + f"Current date: {day}",
        log_dir=str(folder),
        log_format=log_format,
        display="none",
    )
