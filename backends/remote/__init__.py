"""Models that an OpenAI-compatible engine runs: vLLM, SGLang, llama.cpp. Nothing here imports torch."""
