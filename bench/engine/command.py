"""The command line of `python -m bench engine`."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from bench.engine import report, site


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    steps = commands.add_parser("steps", help="time and check vLLM's decode step with and without tilecast")
    steps.add_argument("model", help="as for `vllm serve`; or a config.json, which gets random weights")
    steps.add_argument("--batches", type=int, nargs="+", default=[1, 8, 32, 256], metavar="REQUESTS")
    steps.add_argument("--prompt", type=int, default=256, help="tokens in each request; default: %(default)s")
    steps.add_argument("--rounds", type=int, default=6, help="turns of ten steps for each side; default: %(default)s")
    sampling = '{"temperature": 1.0, "top_k": 40, "top_p": 0.95}'
    steps.add_argument("--sampling", type=json.loads, default=sampling, metavar="JSON", help="default: %(default)s")
    steps.add_argument("--mixed", action="store_true", help="requests use all the sampler's features, not --sampling")
    steps.add_argument("--drafts", type=int, metavar="TOKENS", help="speculate, with the model as its own drafter")
    steps.add_argument("--engine", type=json.loads, default={}, metavar="JSON", help="more arguments of vllm.LLM")
    steps.add_argument("--layers", type=int, help="with a config: only this many")
    steps.add_argument("--shard", type=int, default=1, metavar="RANKS", help="with a config: the shapes of one rank")
    steps.add_argument("--set", type=json.loads, default={}, metavar="JSON", help="with a config: other values for it")
    steps.add_argument("-o", "--output", type=Path, default=Path("build/bench/engine"), help="default: %(default)s")
    steps.set_defaults(action=_steps, fail=steps.error)

    layers = commands.add_parser("layers", help="time and check one of SGLang's layers with and without tilecast")
    alone = ["minimax-m2", "qwen3-30b-a3b", "sampler", "verifier"]
    layers.add_argument("layer", choices=[*alone, "minimax-m2-decoder", "qwen3-30b-a3b-decoder", "qwen3-8b-decoder"])
    layers.set_defaults(action=_layers)

    pack = commands.add_parser("pack", help="download an engine, and pack it with tilecast for an offline host")
    pack.add_argument("--python", default=site.THIS_PYTHON, help="the host's version; default: %(default)s")
    pack.add_argument("-o", "--output", type=Path, help=f"default: a folder in {site.ROOT}")
    pack.set_defaults(action=_pack)

    within = commands.add_parser("within", help="download an engine, and run a command that can import it")
    within.set_defaults(action=_within)
    for command in (pack, within):
        command.add_argument("name", choices=site.ENGINES)
        command.add_argument("--version", help="default: the one of docs/engines.md")
    within.add_argument("command", nargs="+", metavar="WORD", help="the command, after --")


def _steps(options: argparse.Namespace) -> int:
    has_config = Path(options.model).is_file()
    if not has_config and (options.layers or options.shard != 1 or options.set):
        options.fail("--layers, --shard and --set need a config.json for the model")
    if any(size > 1 for name, size in options.engine.items() if name.endswith("_parallel_size")):
        options.fail("this runs on one GPU; --shard gives a layer the shapes of one rank")

    from bench.engine import models, steps, traffic
    from bench.engine.vllm_engine import Engine

    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        model, arguments = options.model, options.engine
        if has_config:
            models.write_config(Path(options.model), Path(folder), options.layers, options.shard, options.set)
            model, arguments = folder, {"load_format": "random", **arguments}
        if options.drafts:
            drafter = {"method": "draft_model", "model": model, "draft_sample_method": "probabilistic"}
            arguments = {"speculative_config": drafter | {"num_speculative_tokens": options.drafts}, **arguments}
        engine = Engine(model, options.batches, arguments)
        work = engine, options.batches, options.prompt, traffic.MIXED if options.mixed else [options.sampling]
        steps.warm_up(*work)
        for results in steps.measure(*work, options.rounds):
            (options.output / "results.json").write_text(json.dumps(results, indent=1) + "\n")
            (options.output / "results.md").write_text(report.markdown(results))
    print(report.markdown(results))
    return 1 if results["different_rows"] else 0


def _layers(options: argparse.Namespace) -> int:
    from bench.engine import sglang_decoder, sglang_layers

    name = options.layer.removesuffix("-decoder")
    markdown, is_right = (sglang_layers if name == options.layer else sglang_decoder).measure(name)
    print(markdown)
    return 0 if is_right else 1


def _pack(options: argparse.Namespace) -> int:
    from bench.engine.pack import pack

    engine = site.ENGINES[options.name]
    version = options.version or engine.versions[0]
    pack(engine, version, options.python, options.output or site.ROOT / f"pack-{engine.name}-{version}")
    return 0


def _within(options: argparse.Namespace) -> int:
    engine = site.ENGINES[options.name]
    variables = os.environ | site.environment(engine, options.version or engine.versions[0])
    os.execvpe(options.command[0], options.command, variables)
