"""Rebuild the real training data, in the layout that pools.py reads, from clones of public repositories.

    python -m recipes.presets.data.gather ROOT --clones DIRECTORY --data DATA [--only SOURCE ...]
    python -m recipes.presets.data.gather --list

DIRECTORY holds each repository's git directory as OWNER+NAME/repo, and DATA holds nyu/. Only the files that
sources.json.xz names are read, at its commits. The data sets' terms there are recalled, not read from their sites.
"""

import argparse
import json
import lzma
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from recipes.presets.data.decoding import FileReader, Frame, get_converter


@dataclass(frozen=True)
class Source:
    name: str
    directory: str  # under ROOT
    repo: str | None  # None: the files are in DATA
    commit: str | None
    dataset: str
    terms: str
    kind: str
    properties: dict[str, Any]  # more for meta.json
    frames: dict[str, Frame]  # by the stem that each is written under

    def to_metadata(self) -> dict[str, Any]:
        origin = {key: getattr(self, key) for key in ("repo", "commit", "dataset", "terms", "kind")}
        return origin | self.properties | {"frames": self.frames}


def read_sources() -> dict[str, Source]:
    table = json.loads(lzma.decompress(Path(__file__).with_name("sources.json.xz").read_bytes()))
    return {
        name: Source(name, entry.pop("folder"), properties=entry.pop("facts"), **entry) for name, entry in table.items()
    }


@contextmanager
def _open_clone(clones: Path, repo: str, commit: str) -> Iterator[FileReader]:
    """Read the files of one commit, without checking it out."""
    directory = clones / repo.replace("/", "+") / "repo"
    if not directory.is_dir():
        raise FileNotFoundError(f"no clone: git clone --bare https://github.com/{repo} {directory}")
    git = ["git", "--git-dir", str(directory / ".git" if (directory / ".git").is_dir() else directory)]
    tree = subprocess.run([*git, "ls-tree", "-r", "-z", commit], capture_output=True, check=False)
    if tree.returncode:
        raise FileNotFoundError(f"can't read {repo}@{commit} in {directory}: {tree.stderr.decode().strip()}")
    entries = (entry.split(b"\t", 1) for entry in tree.stdout.split(b"\0") if entry)
    blobs = {path.decode(errors="replace"): head.split()[2] for head, path in entries}
    with subprocess.Popen([*git, "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def read(path: str) -> bytes:
            assert process.stdin and process.stdout
            if path in blobs:
                process.stdin.write(blobs[path] + b"\n")
                process.stdin.flush()
                if len(head := process.stdout.readline().split()) == 3:  # name, type, size
                    return process.stdout.read(int(head[2]) + 1)[:-1]
            raise FileNotFoundError(f"the clone of {repo} lacks {path} at {commit}")

        yield read


def gather_source(source: Source, root: Path, clones: Path, data: Path) -> None:
    """Write one source's directory. Its meta.json comes last, and marks it as complete."""
    directory, convert = root / source.directory, get_converter(source.name, source.properties)
    in_data = nullcontext(lambda path: (data / path).read_bytes())
    with _open_clone(clones, source.repo, source.commit) if source.repo and source.commit else in_data as read:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "meta.json").unlink(missing_ok=True)
        for stem, frame in source.frames.items():
            for suffix, content in convert(read, frame).items():
                (directory / f"{stem}{suffix}").write_bytes(content)
    (directory / "meta.json").write_text(json.dumps(source.to_metadata()))


def _try_gather_source(source: Source, root: Path, clones: Path, data: Path) -> bool:
    try:
        gather_source(source, root, clones, data)
    except (OSError, ValueError) as error:
        sys.stderr.write(f"{source.name}: {error}\n")
        return False
    print(f"{source.name}: {len(source.frames)} frames\n", end="", flush=True)
    return True


def main() -> None:
    all_sources = read_sources()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, nargs="?", metavar="ROOT")
    parser.add_argument("--clones", type=Path, metavar="DIRECTORY")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", choices=all_sources, metavar="SOURCE")
    parser.add_argument("--list", action="store_true", help="print name, repo, commit, data set, count and terms")
    args = parser.parse_args()
    selected_sources = [source for source in all_sources.values() if not args.only or source.name in args.only]
    if args.list:
        for x in selected_sources:
            print(x.name, x.repo or "DATA", x.commit or "-", x.dataset, len(x.frames), x.terms, sep="\t")
        return
    if not (args.root and args.clones and args.data):
        parser.error("pass ROOT, --clones and --data, or --list")
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(2) as executor:
        results = executor.map(
            partial(_try_gather_source, root=args.root, clones=args.clones, data=args.data), selected_sources
        )
        failed = [source.name for source, succeeded in zip(selected_sources, results, strict=True) if not succeeded]
    if failed:
        sys.exit(f"not gathered: {' '.join(failed)}")


if __name__ == "__main__":
    main()
