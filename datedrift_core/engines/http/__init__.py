"""Models behind an OpenAI-compatible API: a hosted provider, vLLM's server, llama.cpp, Ollama."""
