from .estimates import Estimate as Estimate
from .estimates import Scores as Scores
from .estimates import exact as exact
from .estimates import mean_of as mean_of
from .estimates import over_seeds as over_seeds
from .realism import frame_count as frame_count
from .score_stages import scores_stage as scores_stage
