from .applying.batches import BatchPredictor as BatchPredictor
from .config.loading import load_config as load_config
from .corpus.readers import read as read
from .corpus.records import Record as Record
from .corpus.records import Relation as Relation
from .corpus.records import Span as Span
from .effects import cfie_effect as cfie_effect
from .effects import total_direct_effect as total_direct_effect
from .experiment.pipeline import train as train
from .inference.extractor import Extractor as Extractor
from .inference.extractor import load as load
from .support.messages import CfieError as CfieError

__version__: str
