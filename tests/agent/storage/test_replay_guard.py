from agent.storage import replay_guard
from agent.storage.replay_guard import ReplayGuard


def test_id_is_accepted_once_across_instances(tmp_path):
    assert [ReplayGuard(tmp_path).register_request_id(request_id) for request_id in "aba"] == [
        True,
        True,
        False,
    ]


def test_only_the_latest_ids_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(replay_guard, "MAX_IDS", 2)
    assert [ReplayGuard(tmp_path).register_request_id(request_id) for request_id in "abcba"] == [True] * 3 + [
        False,
        True,
    ]
