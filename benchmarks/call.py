"""One call of the library in a process of its own, so that its peak memory is its own.

The argument is JSON: the function's name, the table and the options. It prints the seconds, and then the result.
"""

import json
import sys
import time
import warnings
from operator import attrgetter

import periop
from periop.messages import on_the_command_line

if __name__ == "__main__":
    name, table, options = json.loads(sys.argv[1])
    function = attrgetter(name)(periop)
    warnings.simplefilter("ignore", periop.PeriopWarning)
    import scipy.linalg, scipy.optimize, scipy.special  # noqa: E401, F401, I001

    start = time.perf_counter()
    result = function(table, **options)
    print(time.perf_counter() - start)
    if name == "congenital.score":
        result.write_csv("out.csv")
    print(result.to_json(on_the_command_line) if hasattr(result, "to_json") else "null")
