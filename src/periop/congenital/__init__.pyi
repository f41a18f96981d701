from .fitting import develop as develop
from .review import monitor as monitor
from .scored import score as score
