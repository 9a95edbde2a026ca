"""Benchmarks of the web page's views and the monitoring endpoints, with 1,000 people times the scale."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from functools import partial

import aiohttp
import numpy as np

from agent.config import Config
from agent.gallery.capture import CachedTemplate, encode_png
from agent.gallery.gallery import Gallery
from agent.messages.decision import Decision, format_timestamp
from crossvein import extract, read_image
from crossvein.recognition import compute_scores
from harness.bench.fixture import BenchmarkFixture, add_people, format_person_id
from harness.bench.replay_agent import run_replay_agent
from harness.bench.timing import Timings, measure_async_median_ms, measure_ms_until

_PEOPLE_FACTOR, _PAGE_SIZE, _WEEK_S = 10, 50, 7 * 86_400
# The requests that each view makes when it opens.
_VIEWS = {
    "live": "api/status api/decisions api/preview",
    "people": "api/status api/people api/groups api/conflicts",
    "people, search": "api/people?search=person+77",
    "people, last page": "api/people?offset={last_offset}",
    "person": "api/people/{person_id} api/audit?person={person_id}&limit=10 api/conflicts",
    "activity": "api/audit?since={since} api/audit/outcomes?since={since}&bucket_s=3600 api/audit/scanners",
    "scanners": "api/scanners",
    "/health": "health",
    "/metrics": "metrics",
}
_DOWNLOADS = {
    "explanation": "api/decisions/{decision_id}/explanation",
    "audit export": "api/audit/export",
}


def measure_page(fixture: BenchmarkFixture) -> Timings:
    """Time each view's API requests, one after another, against an idle agent. No browser is involved."""
    data_directory, person_count = fixture.copy_data_directory("page"), _PEOPLE_FACTOR * fixture.person_count
    # The additional people repeat the template that is least like either probe, so that their placeholder
    # image is never the one that is explained.
    templates = fixture.load_templates()
    scores = [
        compute_scores(templates, extract(read_image(path))) for path in fixture.image_directory.iterdir()
    ]
    template = templates[np.max(scores, axis=0).argmin()]
    capture = (
        encode_png(np.zeros((8, 8), np.uint8)),
        CachedTemplate(template.matcher, template.version, template.to_bytes()),
    )
    add_people(
        Gallery(data_directory), zip(range(fixture.person_count, person_count), itertools.repeat(capture))
    )
    return asyncio.run(_measure_views(fixture, Config(data=data_directory), person_count))


async def _measure_views(fixture: BenchmarkFixture, config: Config, person_count: int) -> Timings:
    decisions: list[Decision] = []
    async with run_replay_agent(fixture, config, "bench", on_decision=decisions.append) as (_, page_url):
        timings: Timings = {"agent start to first decision": await measure_ms_until(lambda: bool(decisions))}
        fields = {
            "last_offset": person_count - _PAGE_SIZE,
            "person_id": format_person_id(0),
            "since": format_timestamp(time.time() - _WEEK_S),
            "decision_id": decisions[0].id,
        }
        base_url, token = page_url.split("#")
        headers = {"Authorization": f"Bearer {token}"}
        async with aiohttp.ClientSession(base_url, headers=headers, raise_for_status=True) as session:

            async def fetch_paths(paths: Sequence[str]) -> None:
                for path in paths:
                    async with session.get(path) as response:
                        await response.read()

            for name, paths in (_VIEWS | _DOWNLOADS).items():
                fetch_view = partial(fetch_paths, paths.format_map(fields).split())
                timings[name] = await measure_async_median_ms(fetch_view, 1 if name in _DOWNLOADS else 5)
    return timings
