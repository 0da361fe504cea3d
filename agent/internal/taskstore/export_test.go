package taskstore

const IndexedKey = indexedKey

var EndedTasks = endedTasks
