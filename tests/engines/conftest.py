"""These tests run the plugins inside an engine's real code, on the GPU or else on a pretended one.

`scripts/test-engines` downloads the engines. A plugin changes its engine for good, so each test has a forked process.
"""

import importlib
import importlib.util
import multiprocessing
import os
import pickle
import traceback

import pytest

os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # The usual check would leave CUDA unusable after a fork.
os.environ["VLLM_DEEP_GEMM_WARMUP"] = "skip"
HAS_GPU = os.path.exists("/dev/nvidiactl")
ENGINE = next((name for name in ("vllm", "sglang") if importlib.util.find_spec(name)), None)

collect_ignore_glob = [f"test_{name}_*.py" for name in ("vllm", "sglang") if name != ENGINE]


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: skipped without a GPU")
    config.addinivalue_line("markers", "pretended: skipped with a GPU")
    config.addinivalue_line("markers", "short: among those that CI runs")
    if not ENGINE:
        raise pytest.UsageError("neither vLLM nor SGLang can be imported: run scripts/test-engines")
    if not HAS_GPU:
        importlib.import_module(f"pretend_{ENGINE}").begin()


def pytest_runtest_setup(item):
    if item.get_closest_marker("pretended" if HAS_GPU else "gpu"):
        pytest.skip("runs only on the pretended GPU" if HAS_GPU else "needs a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    in_fork(lambda: pyfuncitem.obj(**arguments))
    return True


def in_fork(function):
    """Gives its result, or fails with its traceback."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run():
        try:
            sender.send((pickle.dumps(function()), None))  # The pipe would only lend a tensor's memory.
        except BaseException:
            sender.send((None, traceback.format_exc()))

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    sender.close()
    result, failure = receiver.recv()
    process.join()
    if failure:
        pytest.fail(failure, pytrace=False)
    return pickle.loads(result)
