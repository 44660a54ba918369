// Shape files, cuBLASLt's logs and the files of PyTorch's TunableOp.
#include <gmock/gmock.h>

#include <cmath>

#include "harness/records.hpp"
#include "harness/shapes/shape_file.hpp"
#include "lib/tuning/recorder.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "tests/rig/problems.hpp"

namespace warpwright::harness {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<Shape> parse(const std::string& bytes, const std::string& file, Settings defaults) {
  const Schema& operation = take_operation(defaults);
  return parse_shapes(bytes, file, operation, defaults);
}

std::vector<std::string> shapes_in(const std::string& bytes, const Settings& defaults = {}) {
  std::vector<std::string> shapes;
  for (const Shape& shape : parse(bytes, "mine.csv", defaults)) {
    shapes.push_back(describe(shape.problem));
  }
  return shapes;
}

std::string as_utf16(const std::string& text) {
  std::string bytes = "\xff\xfe";
  for (const char letter : text) bytes += {letter, '\0'};
  return bytes;
}

TEST(ShapeFile, ReadsTheSameHoweverItWasSaved) {
  for (
      const std::string& bytes : {
          "op,m,n,k\nnt,2048,32,500000\n"s,
          "\xef\xbb\xbfop,m,n,k\r\nnt,2048,32,500000\r\n"s,
          "op,m,n,k\rnt,2048,32,500000"s,
          "sep=;\nop;m;n;k\nnt;2.048;32,0;500000\n"s,
          " K , N , M , Op \n 500000 , 32 , 2048 , NT \n"s,
          "Our layers, 2nd draft,,\n,,,\n\nop,m,n,k,,\n,,,\nnt,2048,32,500000,,\n,,,\n"s,
          "\"# A \"\"quoted\"\" comment, too\"\n\"op\",m,n,k\n# 5\" wide\nnt,\"2,048\",32.0,5E+05\n"s,
          ",op,m,n,k,note\n0,nt,2048,32,\"500,000\",\"two\nlines\"\n"s,
          "#,layout,m,n,k\n1,nt,=\"2048\",'32,500\xc2\xa0"
          "000\n#,layout,m,n,k\n"s,
          "op   m     n   k\nnt   2048  32  500000\n"s,
          "| op | m | n | k |\n|---|--:|---|---|\n| nt | 2048 | 32 | 500000 |\n"s,
          as_utf16("op\tm\tn\tk\r\nnt\t2048\t32\t500000\r\n"),
          as_utf16("op,m,n,k\nnt,2048,32,500000\n").substr(2),
          "Mod\xe8le\nop,m,n,k,note\nnt,2048,32,500000,caf\xe9\n"s,
      }) {
    EXPECT_THAT(shapes_in(bytes), ElementsAre("f32 nt 2048x32x500000")) << bytes;
  }
}

TEST(ShapeFile, AColumnOverridesTheFlagUnlessItsCellIsBlank) {
  EXPECT_THAT(shapes_in("m;n;k;DType;Batch;beta\n1;2;3;bf16;4;0,5\n1;2;3;;;\n",
                        {{"dtype", "f16"}, {"batch", "2"}}),
              ElementsAre("bf16 nn 1x2x3 batch=4,beta=0.5", "f16 nn 1x2x3 batch=2"));
}

TEST(ShapeFile, ErrorsNameTheLineAndTheValue) {
  for (const auto& [bytes, message] : {
           std::pair{"m,n,k\n1,2,3\n\n1,x,3\n", "mine.csv:4: error: n is 'x'"},
           {"m,n,k\n1,2.5,3\n", "n is '2.5', but must be a whole number"},
           {"m,n,k\n1,2.048,3\n", "n is '2.048', but must be a whole number"},
           {"m;n;k\n1;2.000;3\n", "could be 2 or 2000"},
           {"m,n,k\n1,2\n", "mine.csv:2: error: k is ''"},
           {"m,n,k\n2,048,3,4\n", "this row has 4 cells, but the header has 3"},
           {"op,m,n,k\nxy,1,2,3\n", "op is 'xy', but must be one of nn, nt, tn, tt"},
           {"m,n,k,dtpye\n1,2,3,f16\n", "did you mean 'dtype'"},
           {"m,n,k,M\n1,2,3,4\n", "the column 'm' appears twice"},
           {"1,2,3\n", "no row names the columns m, n, k"},
           {"m,n,k\n", "there are no shapes"},
           {"PK\x03\x04", "save it as CSV"},
       }) {
    const std::string text = bytes;
    EXPECT_THAT([&] { shapes_in(text); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(ShapeFile, ResultsCanBeReadAsShapes) {
  const Problem problem =
      problem_from("dtype=tf32,op=tn,m=3,n=5,k=7,lda=4,alpha=0.3,activation=gelu");
  Record record = record_of(problem);
  record.insert(record.end(), {{"knobs", "split=2,order=\"1\""}, {"ours_us", std::nan("")}});
  EXPECT_THAT(shapes_in(to_csv({record})), ElementsAre(describe(problem)));
}

TEST(ShapeFile, ReadsWhatTheRuntimeRecords) {
  const Problem problem =
      problem_from("dtype=f32_split,op=tn,m=3,n=5,k=7,batch=2,stride_b=0,lda=4,bias_axis=per_row");
  const TemporaryFolder folder;
  runtime::Recorder(folder / "recorded.csv").record(problem);
  EXPECT_THAT(shapes_in(read_text(folder / "recorded.csv")), ElementsAre(describe(problem)));
}

std::vector<std::string> windows_in(const std::string& text, const std::string& defaults) {
  std::vector<std::string> names;
  for (const Shape& shape : parse(text, "layers.csv", parse_settings(defaults)))
    names.push_back(describe(shape.problem));
  return names;
}

TEST(ShapeFile, AConvolutionWithoutAPassMeansAllThree) {
  EXPECT_THAT(
      windows_in(
          "n,c,k,h,w,r,s,pad,pass,layout,batch\n2,3,4,9,9,3,3,1\n2,3,4,1,9,1,3,1,update,nchw,5\n",
          "operation=conv,dtype=tf32"),
      ElementsAre("tf32 conv forward n=2,c=3,k=4,h=9,w=9,r=3,s=3,pad=1",
                  "tf32 conv input_gradient n=2,c=3,k=4,h=9,w=9,r=3,s=3,pad=1",
                  "tf32 conv filter_gradient n=2,c=3,k=4,h=9,w=9,r=3,s=3,pad=1",
                  "tf32 conv filter_gradient n=5,c=3,k=4,w=9,s=3,pad=1,layout=channels_first"));
  EXPECT_THAT([] { windows_in("n,c,k,w,s\n1,1,1,4,3\n1,1,1,2,3\n", "operation=conv"); },
              ThrowsMessage<Error>(HasSubstr("layers.csv:3: error: the output is empty")));
}

TEST(ShapeFile, ResultsAndRecordingsOfWindowsCanBeReadAsShapes) {
  for (const char* settings :
       {"operation=conv,dtype=f32_split,pass=bprop,n=2,c=4,k=6,groups=2,d=3,w=9,t=2,s=3,pad_w=1,"
        "dilation=2,has_bias=1,align_result=4",
        "operation=pool,dtype=bf16,mode=l2,layout=chwn,n=2,c=4,h=5,w=9,j=2,r=2,s=3,stride_h=1"}) {
    const Problem problem = problem_from(settings);
    const std::string& operation = problem.operation();
    const TemporaryFolder folder;
    runtime::Recorder(folder / "recorded.csv").record(problem);
    for (const std::string& text :
         {to_csv({record_of(problem)}), read_text(folder / ("recorded." + operation + ".csv"))}) {
      EXPECT_THAT(windows_in(text, "operation=" + operation), ElementsAre(describe(problem)));
    }
  }
}

TEST(ShapeFile, TheShippedSuitesAreWhole) {
  for (const auto& [name, count] : {std::pair{"large", 16},
                                    {"minibatch", 48},
                                    {"ragged", 27},
                                    {"llm", 24},
                                    {"deepbench", 160}}) {
    const auto shapes = read_shapes(WW_SOURCE_DIR "/benchmarks/shapes/"s + name + ".csv",
                                    runtime::gemm_schema(), {});
    EXPECT_EQ(shapes.size(), count);
    EXPECT_EQ(shapes[0].suite, name);
  }
  for (const auto& [name, layers] : {std::pair{"convnets", 29}, {"deepbench-conv", 90}}) {
    const std::string path = WW_SOURCE_DIR "/benchmarks/shapes/"s + name + ".csv";
    EXPECT_EQ(read_shapes(path, runtime::conv_schema(), {}).size(), 3 * layers);
  }
}

// The log is from cuBLASLt 13.1 on an H100, as the peer ran these problems.
TEST(CublasLtLog, GivesBackTheProblemsThatWereRun) {
  EXPECT_THAT(
      shapes_in(read_text(WW_SOURCE_DIR "/tests/harness/cublaslt.log")),
      ElementsAre("f16 tn 64x128x48 batch=3,lda=72,bias_axis=per_column,activation=gelu,beta=1",
                  "tf32 nt 80x144x208",
                  "e4m3 nt 80x144x208 bias_axis=per_column,scale_mode_a=per_tensor,"
                  "scale_mode_b=per_tensor,fast_accumulation=1",
                  "e4m3 nt 80x144x208 scale_mode_a=per_row,scale_mode_b=per_row",
                  "i8 nt 80x144x208"));
}

TEST(CublasLtLog, NamesTheProblemThatTheSameCallWouldPose) {
  const std::string log = read_text(WW_SOURCE_DIR "/tests/harness/cublaslt.log");
  const auto edited = [&](const std::string& from, const std::string& to) {
    return shapes_in(std::string(log).replace(log.find(from), from.size(), to)).at(1);
  };
  EXPECT_EQ(edited("FAST_TF32", "FAST_16BF"), "tf32 nt 80x144x208");
  EXPECT_EQ(edited("FAST_TF32", "EMULATED_16BFX9"), "f32_split nt 80x144x208");
  EXPECT_EQ(edited("FA1000 Cdesc", "FA1004 Cdesc"), "tf32 nt 80x144x208");  // C is not read.
}

std::string notes_on(const std::string& text, const Settings& defaults = {}) {
  testing::internal::CaptureStderr();
  parse(text, "mine.csv", defaults);
  return testing::internal::GetCapturedStderr();
}

TEST(CublasLtLog, SkipsWhatItCannotUseAndSaysSo) {
  const std::string log = read_text(WW_SOURCE_DIR "/tests/harness/cublaslt.log");
  const std::string line = log.substr(0, log.find('\n') + 1);
  std::string f64 = line;
  f64.replace(f64.find("R_16F"), 5, "R_64F");
  std::string unaligned = line;
  unaligned.replace(unaligned.find("000 Adesc"), 3, "004");
  const std::string text = line + f64 + line + f64 + unaligned + line.substr(0, 200);
  EXPECT_THAT(shapes_in(text), ElementsAre(shapes_in(line)[0], HasSubstr("align_b=4")));
  EXPECT_THAT(notes_on(text),
              AllOf(HasSubstr(":2: note: calls like this are skipped: R_64F has no"),
                    HasSubstr(":6: note: calls like this are skipped: the line")));
}

// D[40, 16] = A[40, 56] B[56, 16] + bias[40], with each matrix in either order.
TEST(CublasLtLog, ReadsEachMatrixInItsOwnOrder) {
  const auto matrix = [](const char* name, int rows, int columns, char order) {
    const bool by_rows = order == 'r';
    return name + "desc=[type=R_16F rows="s + std::to_string(rows) +
           " cols=" + std::to_string(columns) + " ld=" + std::to_string(by_rows ? columns : rows) +
           (by_rows ? " order=ORDER_ROW] " : "] ");
  };
  for (const auto& [orders, product] : {std::pair{"rrrr", "f16 nn 40x16x56 bias_axis=per_row"},
                                        {"crrr", "f16 tn 40x16x56 bias_axis=per_row"},
                                        {"rccr", "f16 nt 40x16x56 bias_axis=per_row"},
                                        {"rccc", "f16 nt 16x40x56 bias_axis=per_column"},
                                        {"crcc", "f16 tn 16x40x56 bias_axis=per_column"},
                                        {"cccc", "f16 nn 16x40x56 bias_axis=per_column"}}) {
    EXPECT_THAT(shapes_in("[0][cublasLt][1][Trace][cublasLtMatmul] " +
                          matrix("A", 40, 56, orders[0]) + matrix("B", 56, 16, orders[1]) +
                          matrix("C", 40, 16, orders[2]) + matrix("D", 40, 16, orders[3]) +
                          "computeDesc=[computeType=COMPUTE_32F epilogue=EPILOGUE_BIAS] beta=0"),
                ElementsAre(product));
  }
}

TEST(TunableOp, EachKindOfProductIsRestatedAsRowMajor) {
  const std::string text =
      "Validator,PT_VERSION,2.9.0\n"
      "GemmTunableOp_float_NT,nt_72_40_56,Default,0.01\n"
      "GemmTunableOp_tf32_NN,nn_72_40_56_ld_80_56_88\n"
      "GemmAndBiasTunableOp_BFloat16_TN,tn_72_40_56_ld_56_56_72,Default,0.02\n"
      "GemmStridedBatchedTunableOp_Half_NN,nn_72_40_56_B_3_ld_72_56_72,Default,0.02\n"
      "GemmTunableOp_double_NN,nn_8_8_8,Default,0.01\n"
      "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_Half_TN,"
      "tn_80_48_64_ld_64_64_80_rw_1_bias_None\n";
  EXPECT_THAT(shapes_in(text),
              ElementsAre("f32 tn 40x72x56", "tf32 nn 40x72x56 ldb=80,ldd=88",
                          "bf16 nt 40x72x56 bias_axis=per_column", "f16 nn 40x72x56 batch=3",
                          "e5m2 nt 48x80x64 type_b=e4m3,type_d=f16,scale_mode_a=per_row,"
                          "scale_mode_b=per_row"));
  EXPECT_THAT(notes_on(text), HasSubstr(":6: note: calls like this are skipped: dtype is 'f64'"));
}

TEST(ShapeFile, ReadsTheUsualNamesOfColumnsAndTypes) {
  for (const auto& [text, product] : {
           std::pair{"M,N,K,transA,transB\n8,16,24,N,T", "f32 nt 8x16x24"},
           {"m,n,k,a_t,b_t\n8,16,24,TRUE,FALSE", "f32 tn 8x16x24"},
           {"m,n,k,Batch Count,strideB\n8,16,24,3,0", "f32 nn 8x16x24 batch=3,stride_b=0"},
           {"m,n,k,dtype\n8,16,24,bfloat16", "bf16 nn 8x16x24"},
           {"m,n,k,precision\n8,16,24,torch.float16", "f16 nn 8x16x24"},
           {"m,n,k,a_type,d_type\n8,16,24,CUDA_R_8F_E4M3,f32_r", "e4m3 nn 8x16x24 type_d=f32"},
           {"m,n,k,type,order,kernel\n8,16,24,attention,1,mine", "f32 nn 8x16x24"},
       }) {
    EXPECT_THAT(shapes_in(text), ElementsAre(product));
  }
  EXPECT_THAT(windows_in("batch_size,in_channels,out_channels,height,width,kernel_size,padding\n"
                         "2,3,4,9,8,3,1\n",
                         "operation=conv,pass=forward"),
              ElementsAre("f32 conv forward n=2,c=3,k=4,h=9,w=8,r=3,s=3,pad=1"));
}

TEST(ShapeFile, TheStorageOrderIsStatedOrProvedOrRefused) {
  const std::string header = "m,n,k,transA,transB,lda,ldb,ldc\n";
  EXPECT_THAT(shapes_in(header + "8,16,24,N,N,24,16,16"), ElementsAre("f32 nn 8x16x24"));
  EXPECT_THAT(shapes_in(header + "8,16,24,T,N,24,24,8"), ElementsAre("f32 nt 16x8x24"));
  EXPECT_THAT(shapes_in("m,n,k,transa\n8,16,24,CUBLAS_OP_T"), ElementsAre("f32 nt 16x8x24"));
  EXPECT_THAT(shapes_in("m,n,k,op,order\n8,16,24,tn,col"), ElementsAre("f32 nt 16x8x24"));
  const std::string either = header + "32,16,16,N,N,32,16,32";
  EXPECT_THAT([&] { shapes_in(either); },
              ThrowsMessage<Error>(AllOf(HasSubstr("mine.csv:2: error: the storage order is ambig"),
                                         HasSubstr("f32 nn 16x32x16 if it is column-major"))));
  EXPECT_THAT(shapes_in(either, {{"order", "column_major"}}), ElementsAre("f32 nn 16x32x16"));
  EXPECT_THAT(shapes_in(either, {{"order", "row_major"}}),
              ElementsAre("f32 nn 32x16x16 lda=32,ldd=32"));
}

TEST(ShapeFile, ResultsAreIgnoredAndUnknownSettingsRefused) {
  const Settings conv = {{"operation", "conv"}};
  EXPECT_EQ(notes_on("n,c,k,w,GFLOPs,Time (ms),ours_us\n1,2,3,4,5.5,6,7", conv), "");
  EXPECT_THAT(notes_on("n,c,k,w,layers\n1,2,3,4,5", conv), HasSubstr("'layers' is not a setting"));
  EXPECT_THAT([&] { shapes_in("n,c,k,w,output_padding\n1,2,3,4,1", conv); },
              ThrowsMessage<Error>(HasSubstr("seems to describe the problem")));
}

TEST(ShapeFile, NoRowIsLostOrInventedInSilence) {
  const std::string total = "suite,m,n,k\na,1,2,3\nTotal,1,2,3\n";
  EXPECT_THAT(shapes_in(total), ElementsAre("f32 nn 1x2x3"));
  EXPECT_THAT(notes_on(total), HasSubstr("mine.csv:3: note: this row sums up"));
  EXPECT_THAT(shapes_in("batch m  n  k  lda\n      10 20 30 40\n"),
              ElementsAre("f32 nn 10x20x30 lda=40"));
  for (const auto& [bytes, message] : {
           std::pair{"m,n,k\n#REF!,2,3\n1,2,3\n", "mine.csv:2: error: m is '#ref!'"},
           {"1,2,3\nm,n,k\n4,5,6\n", "mine.csv:1: error: this row of numbers is above the header"},
           {"batch    m    n    k\n      10 20 30\n", "'10' is under no heading"},
           {"m,n,k,batch,batch_count\n1,2,3,4,5\n", "both give batch, as 4 and as 5"},
           {"m,n,k,op,transb\n1,2,3,nn,T\n", "op is 'nn', but transA and transB say 'nt'"},
           {"m,n,k,type\n1,2,3,double\n", "dtype is 'f64'"},
       }) {
    const std::string text = bytes;
    EXPECT_THAT([&] { shapes_in(text); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace warpwright::harness
