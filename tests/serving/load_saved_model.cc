// Loads an export as TF Serving does, and captions the files named after it in one batch.
// Prints a line for each: the caption, a tab, and the error.

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "tensorflow/cc/saved_model/loader.h"

namespace tensorflow {
void DisableXlaCompilation();  // From compiler/jit/flags.h, which takes long to compile.
}

int main(int argc, char** argv) {
  tensorflow::DisableXlaCompilation();
  tensorflow::SavedModelBundleLite bundle;
  auto status = tensorflow::LoadSavedModel({}, {}, argv[1], {"serve"}, &bundle);

  tensorflow::Tensor photos(tensorflow::DT_STRING, tensorflow::TensorShape({argc - 2}));
  for (int row = 0; row < argc - 2; ++row) {
    std::ifstream file(argv[row + 2], std::ios::binary);
    photos.vec<tensorflow::tstring>()(row) = std::string(std::istreambuf_iterator<char>(file), {});
  }

  std::vector<tensorflow::Tensor> outputs;
  if (status.ok()) {
    const auto& signature = bundle.GetSignatures().at("serving_default");
    status = bundle.GetSession()->Run(
        {{signature.inputs().at("image_bytes").name(), photos}},
        {signature.outputs().at("caption").name(), signature.outputs().at("error").name()}, {},
        &outputs);
  }
  if (!status.ok()) {
    std::cerr << status.ToString() << "\n";
    return 1;
  }
  for (int row = 0; row < argc - 2; ++row) {
    std::cout << outputs[0].vec<tensorflow::tstring>()(row) << "\t"
              << outputs[1].vec<tensorflow::tstring>()(row) << "\n";
  }
}
