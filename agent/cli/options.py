"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DataDirectory = Annotated[
    Path | None, Option("--data", metavar="DIR", help="The directory that holds the gallery.")
]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE", help="A TOML configuration file.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one line for each result.")]
MatcherName = Annotated[
    str | None, Option("--matcher", metavar="NAME", help="The matcher, by default elastic.")
]
BrokerUrl = Annotated[str | None, Option("--broker", metavar="mqtt://HOST:PORT", help="The MQTT broker.")]
OperatorKeyFile = Annotated[
    Path,
    Option("--key", metavar="FILE", envvar="CROSSVEIN_OPERATOR_KEY", help="From `crossvein site create`."),
]
Groups = Annotated[list[str] | None, Option("--group", metavar="NAME", help="Repeat it for several.")]
FingerName = Annotated[str, Option("--finger", metavar="NAME", help="Such as right-index.")]
PersonName = Annotated[str, Argument(help="The person's name.")]
ProfileFile = Annotated[Path | None, Option("--profile", metavar="FILE", help="The scanner's profile.")]
