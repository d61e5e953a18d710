// Usage: server_host HOST PORT PATH TEXT CLIENT COUNT ITEM... SERVER...
//
// One trial of a server. It starts that, waits until it is ready, runs the client in a shell with the items
// as its arguments, and stops the server. It is ready once it prints TEXT, or if that is empty, once it
// accepts a connection and answers a request for any PATH. This waits for ever for a server that does not
// answer or stop: the timeout is the supervisor's. It ends as the server has, or if that was well, as the
// client has.

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum Word { host = 1, port, path, text, client, count, items };
enum { milliseconds_between_tries = 10, milliseconds_to_finish = 100, longest_read = 1 << 16 };

static char** words;
static int output;  ///< The server's, which is passed on.
static int endings;
static sigset_t first_mask;
static bool has_printed_text;
static bool has_children = true;

struct Child {
  pid_t pid;
  bool has_ended;
  int status;
};
static struct Child server, client_shell;

static void* or_exit(void* result, const char* what) {
  if (result != NULL) return result;
  perror(what);
  exit(1);
}

/// It is below the ports that Linux gives to connections. A socket of its name keeps other trials from it.
static int reserve_port(void) {
  enum { first = 10000, ports = 20000, tries = 2000 };
  for (int step = 0; step < tries; ++step) {
    const int number = first + (int)((getpid() + (step * 7919L)) % ports);
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    (void)snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "crashrate-port-%d", number);
    const struct sockaddr_in address = {AF_INET, htons((uint16_t)number), {htonl(INADDR_LOOPBACK)}};
    const int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool is_free = bind(claim, (const void*)&name, sizeof name) == 0 &&
                         bind(probe, (const void*)&address, sizeof address) == 0;
    close(probe);
    if (is_free) return number;
    close(claim);
  }
  or_exit(NULL, "no port is free");
  return 0;
}

static void fill_in_port(char** texts, int number) {
  static const char word[] = "{port}";
  for (; *texts != NULL; ++texts) {
    // A port has five digits, so it always fits.
    for (char* at = NULL; (at = strstr(*texts, word)) != NULL;) {
      (void)snprintf(at, sizeof word, "%d", number);
      memmove(at + strlen(word) - 1, at + strlen(word), strlen(at + strlen(word)) + 1);
    }
  }
}

static pid_t start(char** command, int output_to) {
  const pid_t pid = fork();
  if (pid < 0) or_exit(NULL, "fork");
  if (pid > 0) return pid;
  sigprocmask(SIG_SETMASK, &first_mask, NULL);
  if (output_to >= 0) {
    setpgid(0, 0);
    dup2(output_to, STDOUT_FILENO);
    dup2(output_to, STDERR_FILENO);
  }
  execvp(command[0], command);
  perror(command[0]);
  _exit(127);
}

static void pass_on_output(void) {
  static char bytes[2 * longest_read];
  static size_t kept;
  const size_t length = strlen(words[text]);
  for (ssize_t got = 0; (got = read(output, bytes + kept, longest_read)) > 0;) {
    (void)fwrite(bytes + kept, 1, got, stdout);
    const size_t all = kept + got;
    has_printed_text |= length > 0 && memmem(bytes, all, words[text], length) != NULL;
    // The text may be cut in two.
    kept = all < length ? all : length % longest_read;
    memmove(bytes, bytes + all - kept, kept);
    if (got < longest_read) break;
  }
}

/// Until anything happens, or for that long. Returns whether `other` has those events.
static bool wait_a_while(int milliseconds, int other, short events) {
  struct pollfd sources[] = {{other, events}, {output, POLLIN}, {endings, POLLIN}};
  poll(sources, 3, milliseconds);
  struct signalfd_siginfo ignored;
  while (read(endings, &ignored, sizeof ignored) > 0) {
  }
  int status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
    if (pid == server.pid) server = (struct Child){pid, true, status};
    if (pid == client_shell.pid) client_shell = (struct Child){pid, true, status};
  }
  has_children = pid == 0;
  pass_on_output();
  return sources[0].revents != 0;
}

static bool await(int connection, short events) {
  while (!server.has_ended && !wait_a_while(-1, connection, events)) {
  }
  return !server.has_ended;
}

/// The first digit of its status, or 0. A connection that is only accepted counts as 2.
static int answer_at(const struct addrinfo* address, bool asks) {
  const int connection = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int digit = connect(connection, address->ai_addr, address->ai_addrlen) == 0 ? 2 : 0;
  if (digit != 0 && asks && words[path][0] != '\0') {
    char reply[sizeof "HTTP/1.1 2"] = "";
    dprintf(connection, "GET %s HTTP/1.1\r\nHost: %s:%s\r\nConnection: close\r\n\r\n", words[path],
            words[host], words[port]);
    const bool has_reply = await(connection, POLLIN) &&
                           recv(connection, reply, sizeof reply - 1, MSG_WAITALL) == sizeof reply - 1;
    digit = has_reply ? reply[sizeof reply - 2] - '0' : 0;
    // A server may report a client that leaves early.
    for (struct pollfd rest = {connection, POLLIN};
         poll(&rest, 1, milliseconds_to_finish) > 0 && recv(connection, reply, sizeof reply, 0) > 0;) {
    }
  }
  close(connection);
  return digit;
}

static int answer(bool asks) {
  struct addrinfo* addresses = NULL;
  if (getaddrinfo(words[host], words[port], &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses) != 0)
    return 0;
  int digit = 0;
  for (const struct addrinfo* one = addresses; one != NULL && digit == 0; one = one->ai_next)
    digit = answer_at(one, asks);
  freeaddrinfo(addresses);
  return digit;
}

/// A server that is still loading answers 503.
static bool is_ready(void) {
  const int digit = words[text][0] != '\0' ? 2 * has_printed_text : answer(true);
  return digit > 0 && digit < 5;
}

static void stop_server(void) {
  if (!server.has_ended) kill(server.pid, SIGTERM);
  while (!server.has_ended) wait_a_while(-1, -1, 0);
  // It may have been only a shell around the server.
  if (kill(-server.pid, SIGTERM) != 0) return;
  while (has_children && kill(-server.pid, 0) == 0) wait_a_while(milliseconds_between_tries, -1, 0);
}

static int code_of(struct Child child) {
  return WIFSIGNALED(child.status) ? 128 + WTERMSIG(child.status) : WEXITSTATUS(child.status);
}

static void run_client(long item_count) {
  char** command = (char**)or_exit(calloc(item_count + 5, sizeof *command), "calloc");
  memcpy((void*)command, (void*)(char*[]){"sh", "-c", words[client], "crashrate-client"},
         4 * sizeof *command);
  memcpy((void*)(command + 4), (void*)(words + items), item_count * sizeof *command);
  client_shell.pid = start(command, -1);
  free((void*)command);
  while (!client_shell.has_ended && code_of(server) == 0) wait_a_while(-1, -1, 0);
}

int main(int argc, char** argv) {
  words = argv;
  const long item_count = argc > items ? strtol(words[count], NULL, 10) : -1;
  if (item_count < 0 || items + item_count >= argc) return 2;
  (void)setvbuf(stdout, NULL, _IONBF, 0);
  const int number = reserve_port();
  fill_in_port(words, number);
  fill_in_port(environ, number);

  if (words[text][0] == '\0' && answer(false) != 0) {
    printf("error: something else already listens at %s:%s\n", words[host], words[port]);
    return 1;
  }

  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGCHLD);
  endings = signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK);
  sigaddset(&blocked, SIGPIPE);
  sigprocmask(SIG_BLOCK, &blocked, &first_mask);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) or_exit(NULL, "pipe");
  output = ends[0];
  fcntl(output, F_SETFL, O_NONBLOCK);
  server.pid = start(words + items + item_count, ends[1]);

  while (!server.has_ended && !is_ready()) wait_a_while(milliseconds_between_tries, -1, 0);
  if (server.has_ended) return code_of(server);
  puts("crashrate: the server is ready");
  run_client(item_count);
  // A client that has failed may have given up on a server that hangs.
  while (code_of(client_shell) != 0 && words[text][0] == '\0' && !server.has_ended && answer(true) == 0)
    wait_a_while(milliseconds_between_tries, -1, 0);
  const bool was_stopped = !server.has_ended;
  stop_server();
  if (code_of(server) != 0 && !(was_stopped && code_of(server) == 128 + SIGTERM)) return code_of(server);
  if (code_of(client_shell) == 0) return 0;
  printf("error: the client ended with exit code %d\n", code_of(client_shell));
  return 1;
}
