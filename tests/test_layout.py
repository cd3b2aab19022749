"""Imports point down the table in docs/development.md, and only the binaries know the flags."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
LEVELS = [
    {"experiments"},
    {"captcha"},
    {""},  # The package's own exports.
    {"api", "architectures"},
    {"serving", "inspection"},
    {"writers"},
    {"training"},
    {"evaluation", "litert"},
    {"naming"},
    {"decoding"},
    {"models"},
    {"data"},
    {"vision", "word_vectors", "grammar"},
    {"text"},
    {"results", "saved_models", "runtime", "settings"},
    {"io"},
    {"errors"},
    {"layers"},
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    .removeprefix("tpgn_tf.")
    .removesuffix("__init__")
    .rstrip("."): ast.parse(path.read_text())
    for folder in ("tpgn_tf", "layers", "experiments", "saved_models")
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """Those of ours, wherever in the file they stand."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            targets = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = ".".join(filter(None, ["tpgn_tf.layers" * bool(node.level), node.module]))
            names = [f"{base}.{alias.name}" for alias in node.names]
            targets = [n if n.removeprefix("tpgn_tf.") in MODULES else base for n in names]
        else:
            continue
        yield from (t.partition(".")[2] for t in targets if t.partition(".")[0] == "tpgn_tf")


GRAPH = {module: set(imports(module)) for module in MODULES}


def test_imports_point_down():
    assert "training.run" in GRAPH["api.training"]
    for module, targets in GRAPH.items():
        for target in targets:
            ours, theirs = module.partition(".")[0], target.partition(".")[0]
            assert ours == theirs or LEVEL[ours] < LEVEL[theirs], (module, target)


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(MODULES)


def strings(module):
    constants = (n.value for n in ast.walk(MODULES[module]) if isinstance(n, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def test_the_library_names_a_flag_only_within_a_whole_command():
    for module in MODULES:
        for text in strings(module) if not module.startswith("experiments") else ():
            assert not re.search(
                r"(?<![\w-])--(?!flagfile)[a-z]", re.sub(r"`tpgn [^`]*", "", text)
            ), module


def test_no_code_compares_the_name_of_an_architecture():
    for module, tree in MODULES.items():
        for node in ast.walk(tree) if not module.startswith("experiments") else ():
            if isinstance(node, ast.Compare):
                words = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
                assert not words & {"tpgn", "cnn_lstm", "rnn", "lr", "rrnn", "rrnn_g"}, module
