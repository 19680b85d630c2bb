from . import darkening as darkening
from . import estimators as estimators
from . import realism as realism
