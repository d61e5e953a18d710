// Usage: churn threads|forks|programs|signals|lines
// Does one thing as fast as it can, and prints the microseconds that each took.
//
// Usage: churn echo
// Keeps its threads busy with signals. It answers one line with its id, and the next with whether any was lost.

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static _Thread_local volatile long received;
static volatile int has_lost;

static void count(int signal) {
  received += signal == SIGUSR1;
}

static void* nothing(void* argument) {
  return argument;
}

static void* signal_itself(void* argument) {
  for (long sent = 1; raise(SIGUSR1) == 0 && received == sent; ++sent) {
    if (sent % 16 == 0) usleep(200);
  }
  has_lost = 1;
  return argument;
}

static void do_once(const char* what) {
  pthread_t thread;
  if (strcmp(what, "threads") == 0) {
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
  } else if (strcmp(what, "signals") == 0) {
    raise(SIGUSR1);
  } else if (strcmp(what, "lines") == 0) {
    fputs("a line\n", stderr);
  } else if (fork() == 0) {
    if (strcmp(what, "programs") == 0) execl("/bin/true", "true", NULL);
    _exit(0);
  } else {
    wait(NULL);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + ((double)time.tv_nsec / 1e9);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  signal(SIGUSR1, count);
  if (strcmp(argv[1], "echo") == 0) {
    pthread_t thread;
    for (int made = 0; made < 16; ++made) pthread_create(&thread, NULL, signal_itself, NULL);
    getchar();
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    getchar();
    return puts(has_lost ? "a signal was lost" : "no signal was lost") < 0;
  }
  const double start = now();
  int done = 0;
  for (; done % 64 != 0 || now() - start < 0.5; ++done) do_once(argv[1]);
  printf("%f\n", 1e6 * (now() - start) / done);
}
