# A direct answer beside a chain of thought, on every day of 2024.
# Our choice: all nine models on all three multiple-choice sets, the token limit, and the words of the instruction.
extends: paper/multiple-choice
name: paper-chain-of-thought
factors: {date_via: [system], reasoning: [direct, cot]}
decoding: {mode: sampled, max_tokens: 2048}
