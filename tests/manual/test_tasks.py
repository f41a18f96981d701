"""The task pages' examples, beside the demo's folder. They are a file apart so that another worker can take them."""

import pytest
from manual.pages import TASKS, each_with_examples, follow


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@each_with_examples(TASKS)
def test_a_tasks_examples_run(page, shell):
    follow(page, shell)
