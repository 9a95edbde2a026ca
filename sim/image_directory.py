"""Lists the images below a directory, for replay and for data sets."""

from collections import Counter
from pathlib import Path

from crossvein.errors import InputError
from crossvein.image import SUFFIXES, is_image_file

# Links that fan out to the same directories multiply the paths exponentially.
MAX_PATHS_PER_DIRECTORY = 100


def list_images(directory: Path) -> list[str]:
    """Return the sorted relative paths of the images below `directory`, following symbolic links.

    Hidden entries and links to an enclosing directory are skipped. A corrupt image is listed, so that its
    reader reports it. Raises `InputError` if there is no image or a link is broken, and `OSError` if a
    subdirectory is unreadable.
    """
    if not directory.is_dir():
        raise InputError(f"{directory}: not a directory")
    names, visit_counts = [], Counter[Path]()
    # Each entry is a directory, with the resolved paths of itself and of those that lead to it.
    pending: list[tuple[Path, tuple[Path, ...]]] = [(directory, (directory.resolve(),))]
    while pending:
        parent, ancestors = pending.pop()
        for path in parent.iterdir():
            if path.name.startswith("."):
                continue
            if path.info.is_dir():
                target = path.resolve()
                if any(ancestor.is_relative_to(target) for ancestor in ancestors):
                    continue
                visit_counts[target] += 1
                if visit_counts[target] > MAX_PATHS_PER_DIRECTORY:
                    raise InputError(
                        f"{directory}: more than {MAX_PATHS_PER_DIRECTORY} linked paths lead to {target}"
                    )
                pending.append((path, (*ancestors, target)))
            elif path.info.is_file():
                if path.suffix.lower() in SUFFIXES or is_image_file(path):
                    names.append(path.relative_to(directory).as_posix())
            elif not path.info.exists() and path.suffix.lower() in {"", *SUFFIXES}:
                raise InputError(f"{path}: the target of this symbolic link, {path.readlink()}, is missing")
    if not names:
        raise InputError(f"{directory}: contains no images")
    return sorted(names)
