from . import congenital as congenital
from . import sample_size as sample_size
from . import stats as stats
from .demo.run import run_demo as run_demo
from .development.estimator import RiskClassifier as RiskClassifier
from .development.job import develop as develop
from .development.recalibration import recalibrate as recalibrate
from .ehr.codes import unread_codes as unread_codes
from .ehr.job import extract as extract
from .ehr.panel.job import train as train
from .errors import PeriopError as PeriopError
from .errors import PeriopWarning as PeriopWarning
from .models.catalogue import list_models as list_models
from .models.catalogue import load_model as load_model
from .models.model import Model as Model
from .models.patient import risk as risk
from .monitoring.capacity.plan import plan as plan
from .monitoring.funnel.job import funnel as funnel
from .monitoring.job import monitor as monitor
from .reports.rendering.output import report as report
from .scoring.partitions import score_folder as score_folder
from .scoring.score import score as score
from .scoring.score import score_to_file as score_to_file
from .synthetic.cohort import synthetic_cohort as synthetic_cohort
from .validation.job import validate as validate
from .validation.pooling.job import pool as pool

__version__: str
