package com.google.ai.edge.litert

import android.content.res.AssetManager
import java.util.Base64
import org.json.JSONObject

class TensorBuffer : AutoCloseable {
    var bytes = ByteArray(0)
    var numbers = FloatArray(0)
    fun writeInt8(data: ByteArray) { bytes = data }
    fun readFloat() = numbers
    override fun close() {}
}

// Stands in for LiteRT's class. It gives the outputs that the real runtime gave for the very same bytes.
class CompiledModel(private val recorded: JSONObject) : AutoCloseable {
    class Options { companion object { val CPU = Options() } }

    fun createInputBuffers() = listOf(TensorBuffer())
    fun createOutputBuffers() = List(recorded.getJSONArray(recorded.keys().next() as String).length()) { TensorBuffer() }
    override fun close() {}

    fun run(inputs: List<TensorBuffer>, outputs: List<TensorBuffer>) {
        val tensors = recorded.getJSONArray(Base64.getEncoder().encodeToString(inputs[0].bytes))
        outputs.forEachIndexed { at, buffer ->
            buffer.numbers = tensors.getJSONArray(at).run { FloatArray(length()) { getDouble(it).toFloat() } }
        }
    }

    companion object {
        fun create(assets: AssetManager, name: String, options: Options) =
            CompiledModel(JSONObject(assets.open("$name.recorded").bufferedReader().readText()))
    }
}
