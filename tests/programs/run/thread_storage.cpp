// A library with SIZE bytes of static thread-local storage.
static __thread char room[SIZE] __attribute__((tls_model("initial-exec")));

char* use_room() { return room; }
