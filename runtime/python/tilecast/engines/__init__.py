"""The entry points of the plugins for vLLM and SGLang. Without $TILECAST_KERNELS they do nothing."""

from tilecast.engines.settings import read_settings
from tilecast.errors import Error


def register_vllm() -> None:
    settings = read_settings()
    if settings:
        from tilecast.engines.vllm import register

        register(settings)


def register_sglang() -> None:
    try:
        settings = read_settings()
    except Error as error:  # SGLang would log an ordinary exception, and serve without tilecast.
        raise SystemExit(f"error: {error}") from error
    if settings:
        from tilecast.engines.sglang import register

        register(settings)
