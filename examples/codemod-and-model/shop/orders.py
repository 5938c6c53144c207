import dataclasses
import datetime


@dataclasses.dataclass
class Order:
    item: str
    placed: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.utcnow)
