// NVRTC, by the host's compiler. A program's image is the path of a shared library, which is kept for the
// next run.
#include "emulation.h"

#include <string>
#include <unistd.h>

struct compilation {
  std::string source, image, log;
};

enum { COMPILED, NOT_COMPILED };

int nvrtcGetNumSupportedArchs(int *count) {
  *count = 1;
  return 0;
}

int nvrtcGetSupportedArchs(int *known) {
  *known = 90;
  return 0;
}

// The headers are those in cuda/kernels/, so here they only count towards the name. So does the time at which
// this file was compiled, since it includes the builtins.
int nvrtcCreateProgram(nvrtcProgram *p, const char *source, const char *, int n, const char *const *headers,
                       const char *const *) {
  std::string all = std::string(source) + __DATE__ __TIME__;
  for (int k = 0; k < n; k++)
    all += headers[k];
  const std::string image = KERNEL_CACHE "/" + std::to_string(std::hash<std::string>()(all)) + ".so";
  *p = new compilation{.source = source, .image = image, .log = ""};
  return 0;
}

int nvrtcCompileProgram(nvrtcProgram p, int, const char *const *) {
  if (setting_is("EMULATED_COMPILER", "broken")) {
    p->log = "formulas.cu(2): error: an emulated mistake\n  in this line\n\n1 error detected\n";
    return NOT_COMPILED;
  }
  if (!access(p->image.c_str(), F_OK))
    return COMPILED;
  const std::string draft = p->image + std::to_string(getpid());
  setenv("EMULATED_OUTPUT", draft.c_str(), 1);
  FILE *compiler = popen(KERNEL_COMPILER " -o \"$EMULATED_OUTPUT\"", "w");
  if (!compiler)
    return NOT_COMPILED;
  fputs(p->source.c_str(), compiler);
  return pclose(compiler) || rename(draft.c_str(), p->image.c_str()) ? NOT_COMPILED : COMPILED;
}

int nvrtcGetProgramLogSize(nvrtcProgram p, size_t *size) {
  *size = p->log.size() + 1;
  return 0;
}

int nvrtcGetProgramLog(nvrtcProgram p, char *log) {
  strcpy(log, p->log.c_str());
  return 0;
}

int nvrtcGetCUBINSize(nvrtcProgram p, size_t *size) {
  *size = p->image.size() + 1;
  return 0;
}

int nvrtcGetCUBIN(nvrtcProgram p, char *image) {
  strcpy(image, p->image.c_str());
  return 0;
}

int nvrtcGetPTXSize(nvrtcProgram, size_t *) {
  return NOT_COMPILED;
}

int nvrtcGetPTX(nvrtcProgram, char *) {
  return NOT_COMPILED;
}

int nvrtcDestroyProgram(nvrtcProgram *p) {
  delete *p;
  return 0;
}

const char *nvrtcGetErrorString(nvrtcResult) {
  return "the host's compiler failed";
}
