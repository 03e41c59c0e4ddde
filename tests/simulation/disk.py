"""A partition's local store, which can fail, lose its last writes, or be an old copy."""


class MemoryStore:
    def __init__(self, faults):
        self._faults = faults
        self.rows = {}
        self._undo = []  # for each write, the values that it replaced

    def get(self, key):
        if self._faults.strikes("failed disk", 0.05):
            raise OSError("the simulated disk cannot be read")
        return self.rows.get(key)

    def scan(self, span):
        return iter(sorted(row for row in self.rows.items() if span[0] <= row[0] < span[1]))

    def write(self, rows, drop=()):
        self._faults.step("before a write to the store")
        if self._faults.strikes("failed disk"):
            raise OSError("the simulated disk cannot be written")
        changes = {key: None for span in drop for key, _ in self.scan(span)} | dict(rows)
        self._undo.append({key: self.rows.get(key) for key in changes})
        self._set(changes)

    def wipe(self):
        self.rows, self._undo = {}, []

    def lose_writes(self, count):
        for _ in range(min(count, len(self._undo))):
            self._set(self._undo.pop())

    def _set(self, changes):
        for key, value in changes.items():
            if value is None:
                self.rows.pop(key, None)
            else:
                self.rows[key] = value
