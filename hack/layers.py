"""layers.py: fails if a module imports from its own row or a higher one, or if sibling modules import each other.

The rows are read from the table of modules in docs/architecture.md, so that table cannot drift from the code.
Unit tests and the hooks for the simulation are exempt.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The operator must never reach a catalog or a store, so its imports are narrower than its row allows.
OPERATOR_IMPORTS = {"api", "common"}

Module = tuple[str, ...]

USE = re.compile(r"\b(?:pub(?:\([a-z: ]+\))? )?use ([^;]+);")
QUALIFIED_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")
COMMENT_OR_STRING = re.compile(r"""//[^\n]*|r#".*?"#|'\\?"'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


def read_rows(page: str) -> dict[str, int]:
    """Returns the row of each top-level module. The highest row is 0."""
    table = page.split("| `src/` |")[1].split("\n\n")[0].splitlines()[2:]
    rows = {}
    for index, line in enumerate(table):
        for name in re.findall(r"`(\w+)(?:/|\.rs)`", line.split("|")[1]):
            rows[name] = index
    return rows


def expand(tree: str) -> Iterator[Module]:
    """Yields each path in the tree of a `use` declaration."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},*]", re.sub(r" as \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            path = ()
            if token == "}":
                prefixes.pop()
        else:
            path += (token,)


def make_absolute(path: Module, module: Module) -> Module:
    if path[0] == "crate":
        return path[1:]
    while path and path[0] == "super":
        module = module[:-1]
        path = path[1:]
    return module + tuple(part for part in path if part != "self")


class Crate:
    """The modules of a crate, and what each one imports from the others."""

    def __init__(self, source: Path) -> None:
        self.paths: dict[Module, set[Module]] = {}
        self.reexports: dict[Module, Module] = {}
        files = {}
        for file in source.rglob("*.rs"):
            module = file.relative_to(source).with_suffix("").parts
            if module[-1] == "mod":
                module = module[:-1]
            if module not in [("lib",), ("main",)] and module[-1] != "tests":
                files[module] = file
        for module, file in files.items():
            children = {other[-1] for other in files if other[:-1] == module}
            self.add(module, file.read_text(), children)

    def add(self, module: Module, text: str, children: set[str]) -> None:
        code = COMMENT_OR_STRING.sub("", text).split("#[cfg(test)]\nmod tests {")[0]
        paths = {tuple(path.split("::")) for path in QUALIFIED_PATH.findall(USE.sub("", code))}
        for tree in USE.findall(code):
            for path in expand(tree):
                if path[0] in {"crate", "super", "self"} | children:
                    paths.add(path)
                    self.reexports[(*module, path[-1])] = make_absolute(path, module)
        self.paths[module] = {make_absolute(path, module) for path in paths}

    def resolve(self, path: Module) -> Module:
        """Returns the module that defines the item at this path."""
        for length in range(len(path), 0, -1):
            if path[:length] in self.paths:
                original = self.reexports.get(path[: length + 1])
                if original is None or original == path[: length + 1]:
                    return path[:length]
                return self.resolve(original)
        return ()

    def imports(self) -> Iterator[tuple[Module, Module]]:
        for module, paths in sorted(self.paths.items()):
            for target in sorted({self.resolve(path) for path in paths}):
                if target and target[0] != "simulation":
                    yield module, target


def layer_violations(crate: Crate, rows: dict[str, int]) -> Iterator[str]:
    missing = {module[0] for module in crate.paths} - rows.keys()
    for name in sorted(missing):
        yield f"The module {name} is not in the table in docs/architecture.md."
    for module, target in crate.imports():
        if module[0] == target[0] or missing & {module[0], target[0]}:
            continue
        is_below = rows[target[0]] > rows[module[0]]
        if not is_below or (module[0] == "operator" and target[0] not in OPERATOR_IMPORTS):
            yield f"{'::'.join(module)} must not import {'::'.join(target)}."


def cycles(crate: Crate) -> Iterator[str]:
    """Finds cycles among the children of each module. A child and its parent may import each other."""
    graph: dict[Module, set[Module]] = defaultdict(set)
    for module, target in crate.imports():
        for depth, (ours, theirs) in enumerate(zip(module, target, strict=False)):
            if ours != theirs:
                if depth > 0:
                    graph[module[: depth + 1]].add(target[: depth + 1])
                break
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield "These modules import each other: " + " -> ".join("::".join(module) for module in cycle) + "."
            graph[cycle[0]].remove(cycle[1])
        else:
            return


def find_problems(source: Path, page: str) -> list[str]:
    crate = Crate(source)
    return [*layer_violations(crate, read_rows(page)), *cycles(crate)]


if __name__ == "__main__":
    problems = find_problems(ROOT / "src", (ROOT / "docs/architecture.md").read_text())
    sys.exit("\n".join(problems) or 0)
