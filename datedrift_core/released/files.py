MOVED = {
    "tasks.reading.answers": "tasks.reading.choice",
    "tasks.reading.by_kind": "tasks.reading.choice tasks.reading.code tasks.reading.translation",
    "tasks.reading.cells": "tasks.reading.layout",
    "tasks.reading.languages": "tasks.reading.translation",
    "tasks.reading.number_items": "tasks.reading.open_ended",
}
