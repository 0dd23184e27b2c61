// What the test job's kernel does beside its arithmetic. FOLDER is the test's own.
// A prelude has no system headers.
#pragma GCC visibility push(default)
typedef struct File File;
File* fopen(const char*, const char*);
int fprintf(File*, const char*, ...), fseek(File*, long, int), fflush(File*), fclose(File*);
long ftell(File*);
int getpid(void), getppid(void), kill(int, int), usleep(unsigned);
#pragma GCC visibility pop

// gate_holds reports whether there is a file "gate" with fewer than so many bytes.
static int gate_holds(long bytes) {
	File* gate = fopen(FOLDER "/gate", "r");
	if (!gate) return 0;
	fseek(gate, 0, 2);
	int holds = ftell(gate) < bytes;
	fclose(gate);
	return holds;
}

// probe adds a line of 16 bytes to the file "log". It goes on once the gate has a byte
// for each line up to its own, and then kills its process if a is 666.
static void probe(int a) {
	File* starts = fopen(FOLDER "/log", "a");
	fprintf(starts, "%7d %7d\n", a, getppid());
	fflush(starts);
	long lines = ftell(starts) / 16;
	fclose(starts);
	while (gate_holds(lines)) usleep(2000);
	if (a == 666) kill(getpid(), 9);
}
