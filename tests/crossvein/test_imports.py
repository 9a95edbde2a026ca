import subprocess
import sys

import crossvein


def test_settings_and_errors_import_no_native_library():
    code = (
        "import sys, crossvein.settings, crossvein.calibration, crossvein.matchers.spec\n"
        "from crossvein import InputError, Profile, Reason, threshold_for\n"
        "print(*{'numba', 'cv2', 'onnxruntime', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_each_public_name_resolves():
    assert [getattr(crossvein, name).__name__ for name in crossvein.__all__] == crossvein.__all__
    assert set(crossvein.__all__) <= set(dir(crossvein))
    assert not hasattr(crossvein, "unknown")
