from agent.access.throttle import FailureThrottle


def test_the_delay_doubles_up_to_a_minute_and_resets():
    now, delays_s = [0], []
    throttle = FailureThrottle(3, lambda: now[0])
    for _ in range(10):
        throttle.record_attempt(False)
        delays_s.append(throttle.remaining_delay_s)
        now[0] += throttle.remaining_delay_s
    assert delays_s == [0, 0, 2, 4, 8, 16, 32, 60, 60, 60]
    now[0] += 300
    throttle.record_attempt(False)
    assert throttle.remaining_delay_s == 0
