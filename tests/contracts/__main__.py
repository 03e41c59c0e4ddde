from headrace_schemas.contract import write_schemas
from tests.contracts import messages, reference, surface

write_schemas()
messages.record()
surface.record()
reference.write()
