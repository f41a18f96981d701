"""A patient who is seen a week before admission."""

import pytest

import periop
from tests.platform.live import Ward, booking, diagnosis, panel, patient


def test_the_risk_is_that_of_the_form_without_the_day_of_admission(tmp_path):
    model = panel(ahead=True)
    assert not any(name.startswith(("drug_", "admission_source")) for name in model.ahead.questions)
    ward = Ward(str(tmp_path / "periop.db"), model)
    with ward.database:
        ward.post(patient(), diagnosis("428.0"), booking(hours=168))
        assert "admission_urgency" not in ward.inputs()
        ward.post(booking(hours=168, priority="routine"))
        inputs, prediction = ward.inputs(), ward.planned()[0].prediction
        assert inputs["admission_urgency"] == "elective"
        given = {name: inputs.get(name) for name in model.ahead.questions}
        risk = periop.risk(model.ahead.model_copy(update={"panel": False}), given)
        assert list(prediction.risks[risk.outcome].values()) == pytest.approx([risk.risk] * 2)
        ward.wait(hours=167)
        ward.rescorer.catch_up()
        assert "ahead" not in ward.planned()[0].prediction.gaps
