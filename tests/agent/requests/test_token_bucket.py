from agent.requests.token_bucket import TokenBucket


def test_bucket_allows_a_burst_and_then_its_rate():
    times = iter([0, 0, 0, 0, 0.5, 0.5, 100, 100, 100])
    bucket = TokenBucket(rate_per_s=2, capacity=2, clock=times.__next__)
    assert [bucket.consume_token() for _ in range(8)] == [True, True, False, True, False, True, True, False]
