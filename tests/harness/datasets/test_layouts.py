import pytest

from crossvein import InputError
from harness.datasets.loader import load_dataset
from tests.harness.support import create_empty_files

# A path template, and its fields for two samples of one finger and for two other fingers.
LAYOUTS = {
    "utfvp": ("data/{0}/{0}_{1}_120509-141536.png", "0003,5_2 0003,5_3 0003,4_2 0004,5_2"),
    "sdumla-hmt": ("{}/{}/index_{}.bmp", "054,left,1 054,left,2 054,right,1 055,left,1"),
    "PLUS-FV3-Laser": ("x/1_PLUS-FV3-Laser_PALMAR_{}_01_{}.png", "018,04_01 018,04_02 018,07_01 019,04_01"),
    "vera": ("full/bf/{0}-M/{0}_{1}.png", "030,L_1 030,L_2 030,R_1 031,L_1"),
    "fv-usm": ("{}_session/extractedvein/vein{}/01.jpg", "1st,001_1 2nd,001_1 1st,001_2 1st,002_1"),
    "hkpu": ("FingerVein/{0}/{1}/{2}/{0}_5_{1}_{2}.bmp", "71,f1,1 71,f1,2 71,f2,1 7,f1,1"),
    "mmcbnu": ("{}/{}_Fore/{}.bmp", "001,L,01 001,L,02 001,R,01 002,L,01"),
    "thu-fvfdt": ("FV1/FV1_{}/{}/1.bmp", "Train,001 Test,001 Train,002 Test,003"),
    "nupt-fpv": ("image/Session{0}/FingerVein/{1}/{1}_01.bmp", "1,001 2,001 1,002 1,003"),
}


@pytest.mark.parametrize("device", LAYOUTS)
def test_public_data_set_is_labelled_from_its_paths(tmp_path, device):
    template, field_lists = LAYOUTS[device]
    names = [template.format(*fields.split(",")) for fields in field_lists.split()]
    create_empty_files(tmp_path, [*names, "Thumbs.db", "readme.txt", "logo.png", "__MACOSX/._1.bmp"])
    dataset = load_dataset(tmp_path)
    first, second, *others = (dataset.finger_ids[dataset.find_sample_index(name)] for name in names)
    assert (dataset.device_names, len(dataset.samples)) == ([device], 4)
    assert first == second
    assert len({first, *others}) == 3
    assert dataset.get_profile(dataset.samples[0]).cropped == (device == "fv-usm")


def test_pattern_labels_any_other_layout(tmp_path):
    create_empty_files(tmp_path, ["a/p1_L_1.png", "a/p1_R_1.png", "b/p1_L_2.PNG", "notes.png"])
    dataset = load_dataset(tmp_path, "{device}/{subject}_{finger}_{sample}.png")
    assert (dataset.device_names, dataset.finger_ids.tolist()) == (["a", "b"], [0, 1, 0])


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (None, "give --pattern"),
        ("{person}.png", "must be one of"),
        ("{finger}.png", "needs the field {subject}"),
        ("{subject}/x.png", "no image matches"),
    ],
)
def test_missing_or_invalid_pattern_is_an_error(tmp_path, pattern, message):
    create_empty_files(tmp_path, ["a/p1_L_1.png"])
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path, pattern)


def test_two_copies_of_a_public_data_set_are_an_error(tmp_path):
    create_empty_files(tmp_path, ["a/001/L_Fore/01.bmp", "b/001/L_Fore/01.bmp"])
    with pytest.raises(InputError, match="the same sample"):
        load_dataset(tmp_path)
