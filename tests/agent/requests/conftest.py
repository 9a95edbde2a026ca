import pytest

from agent.site.membership import join_site
from agent.site.operator import OperatorKey


@pytest.fixture
def operator_key(online):
    site_key = OperatorKey.create_site(online.mqtt.broker).add_scanner("door")
    join_site(online.data, site_key.create_invitation("door"))
    return site_key
