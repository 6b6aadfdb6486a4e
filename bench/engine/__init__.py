"""tilecast inside vLLM and SGLang: timing it, checking it, and taking an engine to an offline GPU host."""
