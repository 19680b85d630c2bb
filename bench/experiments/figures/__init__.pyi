from . import nod as nod
from . import realism as realism
