from hypothesis import given, settings
from hypothesis import strategies as st

from agent.web.rate_limit import RateLimiter


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 6), st.sampled_from("ab"))))
def test_event_is_allowed_exactly_if_its_window_has_room(events):
    now, allowed_events = 0, []
    limiter = RateLimiter(3, 10, lambda: now)
    for interval_s, key in events:
        now += interval_s
        has_room = sum(other == key and time > now - 10 for time, other in allowed_events) < 3
        assert (limiter.get_delay_s(key) == 0) == has_room
        if has_room:
            limiter.record_event(key)
            allowed_events.append((now, key))
