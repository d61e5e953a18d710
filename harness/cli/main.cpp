#include "cli/commands.h"

int main(int argc, char** argv) {
  return crashrate::run_program({argv, argv + argc});
}
