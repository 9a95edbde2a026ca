import pytest

from crossvein import InputError
from crossvein.settings import check_settings
from device_drivers.door.settings import DoorSettings, OsdpSettings


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (DoorSettings, {"lock_pin": 4}, "low during boot"),
        (DoorSettings, {"lock_pin": 14}, "low during boot"),
        (DoorSettings, {"lock_pin": 17, "green_led_pin": 17}, "GPIO 17 is assigned twice"),
        (DoorSettings, {"pulse_s": 3000}, "pulse_s"),
        (OsdpSettings, {"port": "p"}, "key_file"),
        (OsdpSettings, {"port": "p", "key_file": "k", "facility_code": 256}, "at most 255"),
    ],
)
def test_unsafe_setting_is_rejected(model, table, message):
    with pytest.raises(InputError, match=message):
        check_settings(model, table, "")
